"""Writes the catalogue, the Beam YAML provider and the type stub from the bots: `python transforms/generate.py`."""

import contextlib
import shutil
import tempfile
from itertools import groupby
from pathlib import Path
from typing import Any
from unittest import mock

import beam_rda as rda
from beam_rda import beam_yaml, public
from beam_rda.core import registry
from beam_rda.launch import catalogue, showing, stub
from beam_rda.launch.plan import Plan
from beam_rda.launch.running import Launch
from beam_rda.values.columns import pick
from beam_rda.values.frames import stack

HERE = Path(__file__).parent
SOURCE = "@files:loadfile  filename = 'events.jsonl'"
_INTRODUCTION = """# The bots

Generated from the bots' declarations by `python transforms/generate.py`.

Each example reads [sample/events.jsonl](sample/events.jsonl), or what [sample/prepare.rda](sample/prepare.rda) or
[sample/prepare-hub.rda](sample/prepare-hub.rda) makes of it, and shows its result without the columns that it left
alone. In Python a bot has the same parameters, with lists and booleans where text has `'a,b'` and `'yes'`, and `from_`
for `from`. Every bot accepts the hints `_max_procs`, `cache` and `cache_refresh_seconds`, and the suffix `-multi-proc`.
None of them changes anything, since every bot already uses every core.
[provider.yaml](provider.yaml) offers the bots to [Beam YAML](../docs/beam-yaml.md).

| Family | Bots |
|---|---|
"""


def result_of(text: str) -> Any:
    with (
        tempfile.TemporaryDirectory() as folder,
        contextlib.chdir(folder),
        mock.patch.dict("os.environ", RDA_SECRET="example"),
    ):
        shutil.copytree(HERE / "sample", folder, dirs_exist_ok=True)
        if "= 'events'" in text:
            file = "prepare-hub.rda" if "hub:" in text else "prepare.rda"
            rda.run(file, params={"workspace": ".rda"}, workspace=".rda")
        with Launch(Plan.of(text), workspace=".rda") as launch:
            launch.go(show=True)
            return stack(launch.frames())


def section(bot: Any, sample: Any) -> str:
    rows = [
        f"| `{each.name}` | {each.default} | {each.text.replace('|', '&#124;')} |" for each in catalogue.parameters(bot)
    ]
    table = ["| Parameter | Default | Meaning |", "|---|---|---|", *rows, ""] if rows else []
    is_alone = bot.is_source and bot.example.lstrip("@#").startswith(bot.text_name)
    text = (bot.example if is_alone else f"{SOURCE}\n--> {bot.example}").replace("\n", "\n    ")
    lines = [
        f"## {catalogue.title(bot)}",
        "",
        f"{f'`{bot.__name__}`' if catalogue.usable([bot]) else 'Only in text'}. {catalogue.description(bot)}",
        "",
        *table,
        "```text",
        text,
        "```",
        "",
    ]
    if "$" in bot.example.replace("$'", "") or "model" in bot.declared:  # it needs a server, a database or a model
        return "\n".join(lines)
    found = result_of(text)
    changed = [
        each.name
        for each in found
        if each.name not in sample.columns or not each.equals(sample[each.name], check_dtypes=True)
    ]
    whole = found.height != sample.height or not changed or len(changed) > 6
    shown = pick(found, found.columns[:7] if whole and found.width > 7 else found.columns if whole else changed)
    if whole and found.width > 7:
        shown = pick(
            found, dict.fromkeys([*found.columns[:6], *(name for name in found.columns if name in bot.example)])
        )
    return "\n".join([*lines, "```text", *showing.table([shown], 72), "```", ""])


def pages() -> dict[str, str]:
    bots = sorted((bot for bot in registry.every() if registry.is_built_in(bot)), key=catalogue.family)
    sample, index, found = result_of(SOURCE), _INTRODUCTION, {}
    for family, members in groupby(bots, catalogue.family):
        some = sorted(members, key=lambda bot: bot.text_name)
        found[f"{family}.md"] = "\n".join([f"# Bots: {family}\n", *(section(bot, sample) for bot in some)])
        index += f"| [{family}]({family}.md) | {', '.join(f'`{bot.text_name}`' for bot in some)} |\n"
    return found | {"README.md": index}


def declarations() -> dict[str, str]:
    names = {name: getattr(public, name) for name in public.__all__}
    return {
        "provider.yaml": beam_yaml.provider(installed=False),
        "../beam_rda/public.pyi": stub.stub(Path(public.__file__).read_text(), names),
    }


if __name__ == "__main__":
    for name, page in (declarations() | pages()).items():
        (HERE / name).write_text(page)
