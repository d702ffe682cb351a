"""A pipeline, or the pipelines of a folder, as a diagram in Mermaid or DOT. Only their text is read."""

import posixpath
import re
from collections.abc import Iterator
from dataclasses import dataclass, field

import polars as pl

from beam_rda.core.storage import shown
from beam_rda.errors import TextError
from beam_rda.files.datasets import is_temporary
from beam_rda.languages import regex
from beam_rda.languages.filled import as_written, is_unknown
from beam_rda.launch import control, places
from beam_rda.launch.places import Place
from beam_rda.launch.plan import Node, Plan
from beam_rda.launch.steps import Planned, kind_of, settings_of

_SHAPES = {"step": ("[]", "box"), "test": ("{}", "diamond"), "loop": ("{{}}", "hexagon"), "place": ("[()]", "cylinder")}
_WIDTH = 48


@dataclass
class Diagram:
    nodes: dict[object, tuple[str, str, str]] = field(default_factory=dict)
    """For each thing: its id, its text and its shape."""
    edges: dict[tuple[str, str], str] = field(default_factory=dict)
    groups: list[tuple[str, list[str]]] = field(default_factory=list)

    def node(self, thing: object, text: str, shape: str = "step") -> str:
        return self.nodes.setdefault(thing, (f"n{len(self.nodes) + 1}", text, shape))[0]

    def place(self, place: Place) -> str:
        name = as_written(shown(place.name) if place.kind == places.FILE else place.name)
        return self.node(place, f"{place.kind} {name}".strip(), "place")

    def mermaid(self) -> Iterator[str]:
        def quoted(text: str) -> str:
            return (
                '"'
                + re.sub(r"[^\w .,:=@*/$'()\n-]", lambda each: f"#{ord(each[0])};", text).replace("\n", "<br>")
                + '"'
            )

        yield "flowchart TD"
        for name, text, shape in self.nodes.values():
            brackets = _SHAPES[shape][0]
            yield f"    {name}{brackets[: len(brackets) // 2]}{quoted(text)}{brackets[len(brackets) // 2 :]}"
        for at, (title, names) in enumerate(self.groups):
            yield from (f"    subgraph g{at + 1}[{quoted(title)}]", *(f"        {name}" for name in names), "    end")
        for (start, end), text in self.edges.items():
            yield f"    {start} -->{f'|{quoted(text)}|' if text else ''} {end}"

    def dot(self) -> Iterator[str]:
        def quoted(text: str) -> str:
            return '"' + re.sub(r'["\\]', r"\\\g<0>", text.replace("&", "&amp;")).replace("\n", r"\n") + '"'

        yield "digraph pipeline {"
        for name, text, shape in self.nodes.values():
            yield f"    {name} [label={quoted(text)}, shape={_SHAPES[shape][1]}];"
        for at, (title, names) in enumerate(self.groups):
            yield f"    subgraph cluster_{at + 1} {{ label={quoted(title)}; {'; '.join(names)}; }}"
        for (start, end), text in self.edges.items():
            yield f"    {start} -> {end}{f' [label={quoted(text)}]' if text else ''};"
        yield "}"


def _reads(planned: Planned, written: list[Place]) -> list[Place]:
    """A regex stands for the datasets that it matches, and a dictionary for a dataset or else a file."""
    found = places.read_by(planned.bot)
    for place in [place for place in found if place.kind == places.DATASETS]:
        if matches := [other for other in written if other.kind == places.DATASET and _matches(place.name, other.name)]:
            found = [*(each for each in found if each != place), *matches]
    for name in {place.name for place in found if Place(places.FILE, place.name) in found}:
        if Place(places.DATASET, name) in found:
            is_file = "." in name and Place(places.DATASET, name) not in written
            found.remove(Place(places.DATASET if is_file else places.FILE, name))
    return found


def _matches(pattern: str, name: str) -> bool:
    try:
        return not is_unknown(pattern) and bool(regex.compiled(pattern).test(pl.Series([name]), "fullmatch")[0][0])
    except TextError:
        return False


def _title(planned: Planned) -> str:
    """Only queries and names are shown: another parameter may hold anything."""
    settings, is_control = settings_of(planned.bot), issubclass(kind_of(planned.bot), control.Control)
    detail = settings.get("query") or (is_control and (settings.get("name") or settings.get("columns"))) or ""
    detail = " ".join(as_written(str(detail)).split())
    return f"{planned.label}\n{detail if len(detail) <= _WIDTH else f'{detail[: _WIDTH - 1]}…'}".strip()


class _Drawing:
    def __init__(self, plan: Plan) -> None:
        self.plan, self.diagram = plan, Diagram()
        self.written = [place for each in plan.steps for place in places.written_by(each.bot)]
        self.inside: list[str] = []

    def step(self, planned: Planned, before: str | None, text: str = "") -> str:
        kind, diagram = kind_of(planned.bot), self.diagram
        is_loop = issubclass(kind, control.ForLoop | control.ListLoop | control.DataLoop | control.TimedLoop)
        is_test = issubclass(kind, control.ShapeTest | control.IfCondition)
        self.inside.append(
            name := diagram.node(planned.label, _title(planned), "loop" if is_loop else "test" if is_test else "step")
        )
        if before and (text or not planned.bot.is_source):
            diagram.edges[before, name] = text
        diagram.edges |= {(diagram.place(place), name): "" for place in _reads(planned, self.written)}
        diagram.edges |= {(name, diagram.place(place)): "" for place in places.written_by(planned.bot)}
        called = self.plan.functions.get(str(settings_of(planned.bot).get("name")))
        if kind is control.CallFunction and called and called.planned:
            diagram.edges[name, diagram.node(called.planned.label, _title(called.planned))] = "calls"
        return name

    def steps(self, nodes: list[Node], before: str | None, text: str = "") -> None:
        for planned, body in nodes:
            assert planned
            before, text = self.step(planned, before, text), ""
            self.steps(body, before, "each" if kind_of(planned.bot) is control.ForLoop else "yes")


def of_pipeline(plan: Plan) -> Diagram:
    drawing = _Drawing(plan)
    every = [*plan.blocks, *plan.functions.values()]
    for number, block in enumerate(every, 1):
        kind, drawing.inside = kind_of(block.planned.bot) if block.planned else control.NewBlock, []
        is_plain = kind in (control.NewBlock, control.FlexBlock)
        opener = drawing.step(block.planned, None) if block.planned and not is_plain else None
        drawing.steps(block.body, opener, "each" if opener and kind is not control.DefineFunction else "")
        name = settings_of(block.planned.bot).get("name") if block.planned else None
        if len(every) > 1 and drawing.inside:
            drawing.diagram.groups.append((as_written(str(name or f"Block {number}")), drawing.inside))
    return drawing.diagram


def of_folder(plans: dict[str, Plan]) -> Diagram:
    """The plans are by their paths. A file is shown only if one pipeline writes it and another reads it."""
    diagram, edges = Diagram(), list[tuple[str, Place, bool]]()
    written = [place for plan in plans.values() for each in plan.steps for place in places.written_by(each.bot)]
    for path, plan in plans.items():
        name = diagram.node(path, path)
        for planned in plan.steps:
            edges += [(name, place, False) for place in _reads(planned, written)]
            edges += [(name, place, True) for place in places.written_by(planned.bot)]
            if kind_of(planned.bot) is control.RunPipeline:
                called = as_written(f"{str(settings_of(planned.bot).get('name')).removesuffix('.rda')}.rda")
                called = (
                    shown(called)
                    if "://" in called
                    else posixpath.normpath(posixpath.join(posixpath.dirname(path), called))
                )
                diagram.edges[name, diagram.node(called, called)] = "runs"
    for name, place, writes in edges:
        joins = any(other != name and each == place and does != writes for other, each, does in edges)
        if place.kind == places.FILE and (not joins or is_unknown(place.name)):
            continue
        if not (place.kind in (places.DATASET, places.DATASETS) and is_temporary(place.name)):
            diagram.edges[(name, diagram.place(place)) if writes else (diagram.place(place), name)] = ""
    return diagram
