"""A remote system: its extractors, models and loaders, from a Python class or a YAML file."""

import graphlib
import os
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, ClassVar, TypeVar

import yaml

from beam_rda.core.scripts import executed
from beam_rda.core.storage import absolute, is_local, read_text
from beam_rda.errors import FileError, ParameterError, suggest
from beam_rda.inventory import entities, extractors
from beam_rda.inventory.loaders import BUILT_IN, BaseLoader
from beam_rda.inventory.models import BaseModel, Model, name_of, references

_Registered = TypeVar("_Registered")
_KINDS = ("file", "sql", "api", "pipeline", "rows")
_KEYS = {
    "system": ("extractors", "models", "loaders", "port_mapper", "target"),
    "extractor": (*_KINDS, "steps", "url", "params", "header", "encoding", "sheet", "sep", "format"),
    "api": ("url", "headers", "params", "body", "rows", "next", "cursor", "page", "first_page", "offset"),
    "loader": ("table", "columns"),
}


class BaseExtractor:
    """Give `data`, or write `iter_data`. A row is a dict, a model's instance, or a list like `_csv_fields`."""

    name: str
    model: Model | None = None
    data: ClassVar[Iterable[Any]] = ()
    steps: ClassVar[str | Sequence[Any]] = ()
    """Bots, or pipeline text, that the rows go through."""
    settings: ClassVar[Mapping[str, Any]] = {}
    """In place of either: what a YAML file would say."""

    def __init__(self, system: "BaseRemoteSystem") -> None:
        self.system = system

    def iter_data(self) -> Iterator[Any]:
        return iter(self.data)


class BaseRemoteSystem:
    extractors: ClassVar[dict[str, type[BaseExtractor]]] = {}
    loaders: ClassVar[dict[str, type[BaseLoader]]] = {}
    models: ClassVar[Sequence[Model]] = ()
    """Your own, beside those that extractors name."""
    ports: ClassVar[Sequence[tuple[str, str]]] = ()
    target: ClassVar[str | None] = None

    def __init_subclass__(cls) -> None:
        cls.extractors, cls.loaders = dict(cls.extractors), dict(cls.loaders)

    def __init__(self, name: str, folder: str = ".") -> None:
        self.name, self.folder = name, absolute(folder)

    @classmethod
    def extractor(cls, extractor: _Registered) -> _Registered:
        given: Any = extractor
        cls.extractors[getattr(given, "name", None) or name_of(given.model)] = given
        return extractor

    @classmethod
    def loader(cls, loader: _Registered) -> _Registered:
        given: Any = loader
        cls.loaders[given.name] = given
        return loader

    @property
    def config(self) -> Mapping[str, str]:
        return os.environ

    def map_port(self, managed_object: str, interface: str) -> str:
        """The inventory's name for an interface of the object with this remote id."""
        found = (match.expand(to) for pattern, to in self.ports if (match := re.fullmatch(pattern, interface)))
        return next(found, interface)

    def path(self, given: str) -> str:
        url = extractors.filled(given)
        return os.path.join(self.folder, url) if is_local(url) and "://" not in url else url  # noqa: PTH118

    def all_models(self) -> dict[str, Model]:
        """Each after those that it refers to."""
        known = {name_of(model): model for model in (*_models_in(vars(entities)), *self.models)}
        known |= {name: each.model for name, each in self.extractors.items() if each.model}
        targets = {name: {*references(model).values()} - {name} for name, model in known.items()}
        for name in sorted({*self.extractors, *self.loaders}.union(*targets.values()) - known.keys()):
            raise ParameterError(f"{self.name}: there is no model {name!r}.{suggest(name, known)}")
        try:
            graphlib.TopologicalSorter(targets).prepare()
        except graphlib.CycleError as error:
            raise ParameterError(
                f"These models refer to one another in a circle: {', '.join(error.args[1])}."
            ) from None
        ordered: dict[str, Model] = {}
        while len(ordered) < len(known):
            ready = next(name for name in known if name not in ordered and targets[name] <= ordered.keys())
            ordered[ready] = known[ready]
        return ordered

    def loader_of(self, name: str) -> BaseLoader:
        return ({each.name: each for each in BUILT_IN} | self.loaders).get(name, BaseLoader)(self)


def _models_in(names: Mapping[str, Any]) -> list[Model]:
    return [
        each
        for each in names.values()
        if isinstance(each, type) and issubclass(each, BaseModel) and each is not BaseModel
    ]


def find(given: str) -> BaseRemoteSystem:
    """By its name in `systems/`, or by its file."""
    suffixes = (".yaml", ".yml", ".py")
    paths = (
        [Path(given)] if given.lower().endswith(suffixes) else [Path("systems", given + suffix) for suffix in suffixes]
    )
    path = next(filter(Path.is_file, paths), None)
    if path is None:
        known = [each.stem for each in Path("systems").glob("*") if each.suffix in suffixes]
        raise FileError(f"{paths[0]}: no such file.{suggest(given, known)}")
    if path.suffix.lower() != ".py":
        return _from_yaml(path)(path.stem, str(path.parent))
    names = executed(absolute(str(path)))
    classes = [
        each
        for each in names.values()
        if isinstance(each, type) and issubclass(each, BaseRemoteSystem) and each.extractors
    ]
    if not classes:
        raise FileError(f"{path}: no subclass of BaseRemoteSystem has an extractor.")
    classes[-1].models = list(dict.fromkeys([*classes[-1].models, *_models_in(names)]))
    return classes[-1](path.stem, str(path.parent))


class _Loader(yaml.SafeLoader):
    """A number that would lose its spelling, such as 007 or 1.10, is text, and so are yes, no and dates."""

    def spelt(self, node: Any) -> Any:
        is_plain = re.fullmatch(r"0|-?[1-9]\d*|true|false|True|False|TRUE|FALSE", node.value)
        return yaml.safe_load(node.value) if is_plain else node.value


for _kind in ("int", "float", "bool", "timestamp"):
    _Loader.add_constructor(f"tag:yaml.org,2002:{_kind}", _Loader.spelt)


def _from_yaml(path: Path) -> type[BaseRemoteSystem]:
    def section(given: Any, kind: str | None, where: str) -> dict[str, Any]:
        if not isinstance(given, dict):
            raise FileError(f"{path}: {where} must be a mapping.")
        for key in (key for key in given if kind and key not in _KEYS[kind]):
            raise FileError(f"{path}: {where} has no setting {key!r}.{suggest(str(key), _KEYS[kind or ''])}")
        return given

    try:
        whole = section(yaml.load(read_text(str(path)), _Loader), "system", "the file")
    except yaml.MarkedYAMLError as error:
        raise FileError(
            f"{path}:{error.problem_mark.line + 1 if error.problem_mark else 1}: {error.problem}."
        ) from None
    models = [
        model for file in whole.get("models", []) for model in _models_in(executed(absolute(str(path.parent / file))))
    ]
    ports = [
        (rule["match"], rule["to"])
        for rule in whole.get("port_mapper", [])
        if section(rule, None, "a rule of port_mapper")
    ]
    system: Any = type("System", (BaseRemoteSystem,), {"models": models, "ports": ports, "target": whole.get("target")})
    for name, settings in section(whole.get("extractors"), None, "extractors").items():
        if len({*section(settings, "extractor", name)} & {*_KINDS}) != 1 or ("sql" in settings) != ("url" in settings):
            raise FileError(f"{path}: {name} needs one of file, sql with url, api, pipeline and rows.")
        if not isinstance(settings.get("header", True), bool):
            raise FileError(f"{path}: {name}'s header must be true or false.")
        if "api" in settings and "url" not in section(settings["api"], "api", f"{name}'s api"):
            raise FileError(f"{path}: {name}'s api needs a url.")
        system.extractor(
            type(
                "Extractor", (BaseExtractor,), {"name": name, "settings": settings, "steps": settings.get("steps", ())}
            )
        )
    for name, settings in section(whole.get("loaders", {}), None, "loaders").items():
        base = next((each for each in BUILT_IN if each.name == name), BaseLoader)
        system.loader(type("Loader", (base,), {"name": name, **section(settings, "loader", name)}))
    return system
