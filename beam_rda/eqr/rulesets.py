"""Finding and reading a ruleset and its rules, with every problem in them reported at once."""

import inspect
import json
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import PurePosixPath
from typing import Any

from beam_rda.bots.generated import Generated
from beam_rda.core.bot import Bot
from beam_rda.core.storage import is_local, read_text, shown
from beam_rda.eqr.plugins import Destination, Plugins, arity
from beam_rda.eqr.sources import as_texts
from beam_rda.errors import FileError, PipelineError, RdaError, TextError, show_at, suggest
from beam_rda.languages.eqr.program import Program, problems
from beam_rda.languages.eqr.syntax import Parser, Rule


def read_rule(text: str, filename: str, plugins: Plugins) -> Rule:
    try:
        rule = Parser(text, plugins.functions, plugins.operators).rule()
        found = list(problems(rule, plugins.functions | plugins.operators))
    except TextError as error:
        found = [error]
    if found:
        raise PipelineError("\n".join(show_at(text, filename, problem) for problem in found))
    return rule


def rule_text(url: str) -> str:
    return read_text(url).replace("\r\n", "\n")


def program_of(rules: dict[str, Rule], plugins: Plugins) -> Program:
    return Program(rules, plugins.functions | plugins.operators)


@dataclass
class Ruleset:
    name: str
    source: Bot
    program: Program
    destinations: dict[str, Destination]
    checkpointed: set[str]
    texts: list[str] = field(repr=False)
    """All that it was read from."""

    @classmethod
    def load(
        cls, ruleset: str, config: str | None = None, plugins: Sequence[str] = (), trust_bucket: bool = False
    ) -> "Ruleset":
        """`ruleset` is a path or URL or, with a config file, a name. Without one, the rules lie beside the ruleset."""
        url, rules_at, folders = _places(str(ruleset), config, trust_bucket)
        if not trust_bucket and (remote := [folder for folder in plugins if not is_local(folder)]):
            raise FileError(f"{shown(remote[0])}: code from a bucket runs only with --trust-bucket-plugins.")
        known, texts, faults = Plugins.of([*folders, *plugins]), [read_text(url)], list[str]()
        name, generator, listed = _described(url, texts[0])

        def read(file: str, kinds: dict[str, Any]) -> tuple[Any, Any]:
            try:
                texts.append(text := rule_text(place := file if "://" in file or file[0] == "/" else rules_at + file))
                rule = read_rule(text, shown(place), known)
                try:
                    return rule, _made(rule, kinds)
                except (ValueError, RdaError) as error:
                    problem = TextError(
                        f"{rule.kind}: {str(error).rstrip('.')}{'.' * (str(error)[-1:] != '?')}", *rule.span
                    )
                    raise PipelineError(show_at(text, shown(place), problem)) from None
            except RdaError as error:
                faults.append(str(error))
                return None, None

        source, found = (
            read(generator, known.sources)[1],
            {_rule_name(file): read(file, known.destinations) for file, _ in listed},
        )
        if len(found) < len(listed):
            faults.append(f"{shown(url)}: two rules have the same file name.")
        if faults:
            raise PipelineError("\n".join(faults))
        program = program_of({name: rule for name, (rule, _) in found.items()}, known)
        destinations = {name: made for name, (rule, made) in found.items() if rule.send is not None}
        return cls(name, source, program, destinations, {_rule_name(file) for file, holds in listed if holds}, texts)


def _rule_name(file: str) -> str:
    return PurePosixPath(file).name.removesuffix(".eqr")


def _made(rule: Rule, kinds: dict[str, Any]) -> Any:
    if rule.kind not in kinds:
        raise ValueError(f"this is not known here.{suggest(rule.kind, kinds)}")
    make, given = kinds[rule.kind], list(rule.parameters)
    while given and not given[-1]:
        given.pop()
    least, most = arity(make)
    if not least <= len(given) <= most:
        raise ValueError(
            f"its parameters are [{', '.join(inspect.signature(make).parameters)}], and the first {least} are needed"
        )
    return (
        Generated(partial(as_texts, partial(make, *given)), rule.kind)
        if inspect.isgeneratorfunction(make)
        else make(*given)
    )


def _json(url: str, text: str) -> dict[str, Any]:
    """An object, with its keys in small letters."""
    try:
        found = json.loads(text, object_hook=lambda pairs: {key.lower(): value for key, value in pairs.items()})
    except ValueError as error:
        raise FileError(
            f"{shown(url)}:{getattr(error, 'lineno', 1)}: the file is not JSON: {getattr(error, 'msg', '')}."
        ) from None
    if not isinstance(found, dict):
        raise FileError(f"{shown(url)}:1: the file must hold a JSON object.")
    return found


def _described(url: str, text: str) -> tuple[str, str, list[tuple[str, bool]]]:
    """A rule holds the position unless it says otherwise."""
    match _json(url, text):
        case {"rulename": str(name), "recordgenerator": str(generator), "recordrules": [_, *_] as rules} if (
            name and generator
        ):
            pairs = [
                (each.get("rule"), each.get("checkpoint", True)) if isinstance(each, dict) else (None, None)
                for each in rules
            ]
            if all(file and isinstance(file, str) and isinstance(holds, bool) for file, holds in pairs):
                return name, generator, pairs  # type: ignore[return-value]
    raise FileError(
        f'{shown(url)}: a ruleset needs a RuleName, a RecordGenerator, and RecordRules: one or more of {{"Rule": FILE, '
        '"checkpoint": true or false}.'
    )


def _places(ruleset: str, config: str | None, trust_bucket: bool) -> tuple[str, str, list[str]]:
    """The ruleset's URL, the prefix of its rules, and the folders of plugins."""
    if config is None:
        return ruleset, "".join(ruleset.rpartition("/")[:2]), []
    settings, beside = _json(config, read_text(config)), "".join(config.rpartition("/")[:2])
    for key, value in settings.items():
        if key.endswith(("bucket", "path")) and not isinstance(value, str | None):
            raise FileError(f"{shown(config)}: {key} must be text.")

    def place(bucket: str, prefix: str) -> str:
        root, path = settings.get(f"{bucket}bucket") or "", settings.get(f"{prefix}s3path") or ""
        root = (root if "://" in root else f"s3://{root}").rstrip("/") + "/" if root else beside
        return root + path.strip("/") + "/" * bool(path.strip("/"))

    local = [settings[key] for key in ("destlocalpath", "oplocalpath") if settings.get(key) and is_local(config)]
    stored = [place(kind, kind) for kind in ("dest", "op") if trust_bucket and settings.get(f"{kind}bucket")]
    folders = [*(folder for folder in local if is_local(folder)), *stored]
    return place("rule", "ruleset") + ruleset, place("rule", "rules"), folders
