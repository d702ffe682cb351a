"""The tables and the chart of docs/performance.md, which is the one place where figures are kept."""

import os
import re
from pathlib import Path

PAGE = Path(__file__).resolve().parents[1] / "docs/performance.md"
WRITES = "BENCHMARK_WRITES"  # the tests' services clear all that starts with RDA_
_HEADER = ["| Work | beam_rda | Peers | Speed |", "|---|---|---|---|"]
_TABLE = r"(?<=<!-- {} -->\n)(?:\|.*\n)*"


def _seconds(measure: object) -> float:
    return getattr(measure, "seconds", measure)


def _spelt(measure: object) -> str:
    seconds, gigabytes = _seconds(measure), getattr(measure, "gigabytes", None)
    time = f"{seconds * 1000:.0f} ms" if seconds < 0.2 else f"{seconds:.{1 if seconds >= 2 else 2}f} s"
    return time + (f", {gigabytes:.2f} GB" if gigabytes else "")


def record(table: str, work: str, ours: object, **peers: object) -> None:
    """Each measure is a Measure, or seconds. Speed is the fastest peer's time over ours."""
    speed = f"{min(map(_seconds, peers.values())) / _seconds(ours):.2f}×" if peers else ""
    others = "; ".join(f"{name.replace('_', ' ')} {_spelt(measure)}" for name, measure in peers.items())
    row = f"| {work} | {_spelt(ours)} | {others} | {f'**{speed}**' if speed.startswith('0') else speed} |"
    print(row, flush=True)
    if os.environ.get(WRITES):
        text = PAGE.read_text()
        found = re.search(_TABLE.format(table), text)
        rows = {line.split(" | ")[0]: line for line in found[0].splitlines()[2:]} | {f"| {work}": row}
        PAGE.write_text(text[: found.start()] + "\n".join([*_HEADER, *rows.values(), ""]) + text[found.end() :])


def draw_chart() -> None:
    import matplotlib.pyplot as plt

    text = PAGE.read_text()
    tables = {name: re.search(_TABLE.format(name), text)[0] for name in re.findall(r"<!-- (.+) -->", text)}
    speeds = {name: re.findall(r"^\| (.+?) \|.* \**([\d.]+)×", rows, re.MULTILINE) for name, rows in tables.items()}
    panels = {
        "Jobs and systems": [pair for name, pairs in speeds.items() if "bots" not in name for pair in pairs],
        "Each bot, from Parquet to Parquet": speeds["bots"],
    }
    figure, every = plt.subplots(1, 2, figsize=(13, 1.5 + 0.19 * max(map(len, panels.values()))), layout="constrained")
    for axes, (title, pairs) in zip(every, panels.items(), strict=True):
        names, values = zip(
            *sorted(((name.replace("`", ""), float(speed)) for name, speed in pairs), key=lambda p: p[1]), strict=True
        )
        colours = ["#0f766e" if value >= 1 else "#c2410c" for value in values]
        bars = axes.barh(names, [value - 1 for value in values], left=1, color=colours)
        axes.bar_label(bars, [f"{value:.2g}×" for value in values], fontsize=7, padding=2)
        axes.axvline(2, color="grey", linestyle="--", linewidth=0.8)
        axes.set(xscale="log", xlim=(0.05, 30), ylim=(-1, len(names)), title=title)
        axes.set_xlabel("Speed against the fastest peer. Dashed: the goal.")
        axes.set_xticks([0.1, 0.25, 0.5, 1, 2, 4, 10], ["0.1×", "¼×", "½×", "1×", "2×", "4×", "10×"])
        axes.tick_params(labelsize=8, left=False, which="both")
        axes.spines[["top", "right", "left"]].set_visible(False)
    figure.savefig(PAGE.with_suffix(".png"), dpi=90)
