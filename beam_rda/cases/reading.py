"""A file of cases. Values are typed as JSON would type them, not as YAML would, and rows remember their lines."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import yaml

from beam_rda.errors import FileError, LimitError, suggest
from beam_rda.values.python import MAX_DEPTH

SUFFIXES = (".test.yaml", ".test.yml")
MAX_BYTES = 10 << 20
MAX_VALUES = 1_000_000
"""After aliases are expanded."""

_SHARED = ("pipeline", "params", "inputs", "ignore")
_CHECKS = ("expect", "outputs", "rejects", "error")
_WORDS = {"": None, "~": None, "null": None, "true": True, "false": False}
_NUMBER = re.compile(r"-?(?:0|[1-9][0-9]{0,99})(?P<fraction>(?:\.[0-9]+)?(?:e[-+][0-9]{2,3})?)")
_ADVICE = "Put quotes around text that starts with a sign such as * or %, or that holds ': '."


class Rows(NamedTuple):
    """`line` is that of the list, or of the first line of `text`, which is a file's content."""

    line: int
    records: list[dict[str, Any]]
    lines: list[int]
    text: str | None = None


@dataclass
class Case:
    file: str
    line: int
    name: str
    pipeline: Path
    params: dict[str, str]
    input: Rows | None
    inputs: dict[str, Rows]
    expect: Rows | None
    outputs: dict[str, Rows]
    rejects: Rows | None
    error: str | None
    ignore: list[str]


class _Loader(yaml.BaseLoader):
    DEFAULT_SCALAR_TAG = DEFAULT_SEQUENCE_TAG = DEFAULT_MAPPING_TAG = ""


def read_cases(path: Path) -> list[Case]:
    if path.stat().st_size > MAX_BYTES:
        raise LimitError(f"{path}: a file of cases may have up to {MAX_BYTES >> 20} MB.")
    try:
        root = yaml.compose(path.read_bytes(), _Loader)
    except yaml.MarkedYAMLError as error:
        problem = ", ".join(filter(None, [error.context, error.problem]))
        line = (error.problem_mark or error.context_mark).line + 1
        advice = "Indent with spaces." if "'\\t'" in problem else _ADVICE
        raise FileError(f"{path}:{line}: {problem}. {advice}") from None
    except yaml.reader.ReaderError as error:
        line = path.read_bytes()[: error.position].count(b"\n") + 1
        raise FileError(f"{path}:{line}: the text is not UTF-8, or holds a control character.") from None
    except RecursionError:
        raise LimitError(f"{path}: a value is nested more than {MAX_DEPTH} levels deep.") from None
    if root is None:
        raise FileError(f"{path}:1: the file has no cases.")
    return _Reader(path).cases(root)


def _line(node: Any) -> int:
    return node.start_mark.line + 1


class _Reader:
    def __init__(self, path: Path) -> None:
        self.path, self.count = path, 0

    def error(self, node: Any, message: str) -> FileError:
        return FileError(f"{self.path}:{_line(node)}: {message}")

    def cases(self, root: Any) -> list[Case]:
        shared = self.mapping(root, "the file", (*_SHARED, "cases"))
        if "cases" not in shared or not (nodes := self.items(shared["cases"], "cases")):
            raise self.error(root, "the file has no cases.")
        return [self.case(number, node, shared) for number, node in enumerate(nodes, 1)]

    def case(self, number: int, node: Any, shared: dict[str, Any]) -> Case:
        own = self.mapping(node, "a case", ("name", "input", *_SHARED, *_CHECKS))
        if not own.keys() & {*_CHECKS}:
            raise self.error(node, f"the case checks nothing. Give one of {', '.join(_CHECKS)}.")
        if "error" in own and (not self.text(own["error"], "error") or len(own.keys() & {*_CHECKS}) > 1):
            raise self.error(own["error"], "error takes a part of the message, and a case that fails gives no rows.")
        settings = shared | own

        def merged(key: str) -> dict[str, Any]:
            every = (self.mapping(each[key], key) for each in (shared, own) if key in each)
            return {name: value for each in every for name, value in each.items()}

        beside = re.sub(r"(?i)(\.test)?\.ya?ml$", "", self.path.name) + ".rda"
        pipeline = self.path.parent / (
            self.text(settings["pipeline"], "pipeline") if "pipeline" in settings else beside
        )
        if not pipeline.is_file():
            raise self.error(settings.get("pipeline", node), f"there is no {pipeline}. Name the file with pipeline.")
        ignored = (item for each in (shared, own) if "ignore" in each for item in self.items(each["ignore"], "ignore"))
        return Case(
            file=str(self.path),
            line=_line(node),
            name=self.text(own["name"], "name") if "name" in own else f"case {number}",
            pipeline=pipeline,
            params={name: self.text(value, name) for name, value in merged("params").items()},
            input=self.given(own["input"], "input") if "input" in own else None,
            inputs={name: self.given(rows, name) for name, rows in merged("inputs").items()},
            expect=self.rows(own["expect"], "expect") if "expect" in own else None,
            outputs={name: self.rows(rows, name) for name, rows in merged("outputs").items()},
            rejects=self.rows(own["rejects"], "rejects") if "rejects" in own else None,
            error=self.text(own["error"], "error") if "error" in own else None,
            ignore=[self.text(item, "a column") for item in ignored],
        )

    def given(self, node: Any, what: str) -> Rows:
        if isinstance(node, yaml.ScalarNode) and node.style == "|":
            return Rows(_line(node) + 1, [], [], node.value)
        return self.rows(node, what)

    def rows(self, node: Any, what: str) -> Rows:
        records, items = [], self.items(node, what)
        for item in items:
            if isinstance(item, yaml.SequenceNode):
                raise self.error(item, "a row is a mapping, or a line of text. Quote a line that starts with [.")
            records.append(
                self.value(item) if isinstance(item, yaml.MappingNode) else {"raw": self.text(item, "a row")}
            )
        return Rows(_line(node), records, [*map(_line, items)])

    def value(self, node: Any, depth: int = 0) -> Any:
        if depth > MAX_DEPTH:
            raise self.error(node, f"a value is nested more than {MAX_DEPTH} levels deep.")
        if isinstance(node, yaml.MappingNode):
            return {name: self.value(item, depth + 1) for name, item in self.mapping(node, "a value").items()}
        if isinstance(node, yaml.SequenceNode):
            return [self.value(item, depth + 1) for item in self.items(node, "a value")]
        text = self.text(node, "a value")
        if node.style:
            return text
        if (number := _NUMBER.fullmatch(text)) and text != "-0":
            return float(text) if number["fraction"] else int(text)
        return _WORDS.get(text.lower(), text)

    def require(self, node: Any, kind: type, message: str) -> None:
        self.count += 1
        if self.count > MAX_VALUES:
            raise LimitError(f"{self.path}:{_line(node)}: the file has more than {MAX_VALUES:,} values.")
        if node.tag:
            raise self.error(node, "tags are not read. Put quotes around text, also if it starts with '!'.")
        if not isinstance(node, kind):
            raise self.error(node, message)

    def text(self, node: Any, what: str) -> str:
        self.require(node, yaml.ScalarNode, f"{what} must be text. {_ADVICE}")
        return node.value

    def items(self, node: Any, what: str) -> list[Any]:
        self.require(node, yaml.SequenceNode, f"{what} must be a list. An empty one is [].")
        return node.value

    def mapping(self, node: Any, what: str, known: Sequence[str] = (), depth: int = 0) -> dict[str, Any]:
        self.require(node, yaml.MappingNode, f"{what} must be a mapping.")
        found, inherited = dict[str, Any](), dict[str, Any]()
        for key, value in node.value:
            name = self.text(key, "a key")
            if name == "<<" and not key.style and depth < MAX_DEPTH:
                for base in value.value if isinstance(value, yaml.SequenceNode) else [value]:
                    inherited = self.mapping(base, what, known, depth + 1) | inherited
            elif name in found:
                raise self.error(key, f"{name!r} is given twice.")
            elif known and name not in known:
                raise self.error(key, f"{what} has no setting {name!r}.{suggest(name, known)}")
            elif node.flow_style and value.value == "" and not value.style:
                raise self.error(key, f"{name!r} has no value. Put a space after a colon, and quote text with a comma.")
            else:
                found[name] = value
        return inherited | found
