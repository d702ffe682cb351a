"""All of this runs in one real kernel, which costs seconds to start. Beam acts otherwise once IPython is loaded."""

import re
import shutil
import textwrap

import nbformat
import pytest
from nbclient import NotebookClient
from nbclient.exceptions import CellExecutionError
from support import ROOT

pytestmark = pytest.mark.xdist_group("kernel")
NOTEBOOKS = sorted((ROOT / "notebooks").glob("*.ipynb"))
MARKUP = "<img src=x>$a$"


@pytest.fixture(scope="module")
def kernel(tmp_path_factory):
    """Runs a cell, and gives its outputs."""
    folder = tmp_path_factory.mktemp("checkout")
    shutil.copytree(ROOT / "pipelines/sample", folder / "pipelines/sample")
    (folder / "notebooks").mkdir()
    client = NotebookClient(nbformat.v4.new_notebook(), resources={"metadata": {"path": folder / "notebooks"}})

    def run(source):
        client.nb.cells.append(cell := nbformat.v4.new_code_cell(textwrap.dedent(source).strip()))
        return client.execute_cell(cell, len(client.nb.cells) - 1).outputs

    with client.setup_kernel():
        yield run


@pytest.fixture
def run(kernel):
    kernel("%reset -f\n%load_ext beam_rda")
    return kernel


def shown(outputs, kind="text/html"):
    return "".join(output.get("data", {}).get(kind, "") for output in outputs)


@pytest.mark.parametrize("path", NOTEBOOKS, ids=lambda path: path.stem)
def test_a_notebook_runs_and_draws_its_plots(kernel, path):
    kernel("%reset -f")
    for cell in (cell for cell in nbformat.read(path, 4).cells if cell.cell_type == "code"):
        outputs = kernel(cell.source)
        assert [output.text for output in outputs if output.get("name") == "stderr"] == []
        for each in (outputs, cell.outputs):
            assert bool(shown(each, "image/png")) == ("plt.show()" in cell.source)
    assert not re.search(
        r"/(tmp|home|Users|var)/\w+/|site-packages|<script", re.sub('"image/png".*', "", path.read_text())
    )


def test_the_magic_gives_a_frame_whose_cells_stay_text(run):
    run(f"value = {MARKUP + ' --> @dm:empty'!r}")
    table = shown(run("%%rda\n@dm:empty --> @dm:addrow a = '$value'"))
    assert "<td>&lt;img src=x&gt;$a$ --&gt; @dm:empty</td>" in table
    assert table.startswith('<div class="tex2jax_ignore mathjax_ignore">')
    loop = "@c:simple-loop loop_var = 'x,y,z' --> @dm:addrow a = $loop_var --> @dm:save name = temp-a & append = yes"
    assert run(f"%%rda kept --limit 2\n{loop} --> @c:new-block --> @dm:recall name = temp-a") == []
    assert shown(run("kept['a'].tolist()"), "text/plain") == "['x', 'y']"


def test_a_mistake_names_the_cells_line(run):
    with pytest.raises(CellExecutionError, match=r":3:\d+: \$nope has no value. Set it"):
        run("%%rda\n@dm:empty\n--> @dm:addrow a = $nope")


def test_a_histogram_has_bars(run):
    rows = "".join(f" --> @dm:addrow t = '2026-03-01 0{hour}:00' & g = '<img src=x>'" for hour in (0, 0, 2))
    table = shown(run(f"%%rda\n@dm:empty {rows} --> @dm:hist-groupby timestamp = t & interval = '1h' & groupby = g"))
    assert re.findall(r"width:([\d.]+)px", table) == ["300.0", "0.0", "150.0"]
    assert "<img" not in table


def test_the_interactive_runner_gives_rows(run):
    run(f"""
    import apache_beam as beam
    import apache_beam.runners.interactive.interactive_beam as ib
    import beam_rda as rda
    from beam_rda.notebook import interactive_pipeline

    p = interactive_pipeline(["--rda_batch_bytes=8000"])
    bots = rda.LoadFile("../pipelines/sample/access.log"), rda.Grok(pattern="%{{COMMONAPACHELOG}}"), rda.Dedup(["verb"])
    first = p | bots[0] | bots[1] | bots[2]
    marked = p | beam.Create([{{"<b>": {MARKUP!r}}}]) | rda.FromRows()
    """)
    run("assert ib.collect(first).equals(rda.collect(*bots))")
    run("""
    last = first | rda.Sort(["verb"], "desc") | rda.Head(1) | rda.SaveFile("last.csv")
    found = ib.collect(last, include_window_info=True)
    assert (list(found["verb"]), list(found["windows"][0])) == (["POST"], [beam.window.GlobalWindow()]), found
    """)
    batch = run("max(ib.collect(marked, raw_records=True), key=lambda batch: batch.frame.height)")
    for outputs in (batch, run("ib.show(marked)")):
        page = shown(outputs) + shown(outputs, "application/javascript")
        assert ("&lt;img src=x&gt;" in page, "<img src=x" in page, "<b>" in page) == (True, False, False)
    run("""
    import os
    os.remove("last.csv")  # looking at the sink's rows has published them
    p.run().wait_until_finish()
    assert rda.collect(rda.LoadFile("last.csv"))["verb"].tolist() == ["POST"]
    """)
