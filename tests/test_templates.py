"""There is no Dataflow here. DataflowRunner stages its jobs in the GCS emulator, and they are not started."""

import json
import re
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest
from apache_beam.portability.api import beam_runner_api_pb2
from services import new_folder
from support import ROOT, rows

import beam_rda as rda
from beam_rda.core.storage import locate, read_bytes

TEMPLATES = sorted(path.parent.name for path in ROOT.glob("templates/*/metadata.json"))
LINES = (ROOT / "pipelines/sample/access.log").read_text().splitlines()
EXPECTED_ROWS = sum(line.endswith('"') and '"HEAD ' not in line for line in set(LINES))
every_template = pytest.mark.parametrize("name", TEMPLATES)


def declared(name):
    return {
        each["name"]: each
        for each in json.loads((ROOT / "templates" / name / "metadata.json").read_text())["parameters"]
    }


def entry_of(name):
    """As the table in the templates' README gives it."""
    [link] = re.findall(rf"^\| `{name}` \| \[.*?\]\((.+?\.py)\)", (ROOT / "templates/README.md").read_text(), re.M)
    return (ROOT / "templates" / link).resolve()


def launch(name, *arguments):
    result = subprocess.run([sys.executable, entry_of(name), *arguments], capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    return result.stdout


@pytest.fixture
def folder():
    url = new_folder("gcs")
    system, path = locate(url)
    for file in [*ROOT.glob("pipelines/sample/*"), ROOT / "pipelines/access_logs.rda"]:
        system.put_file(str(file), f"{path}/{file.name}")
    return url


def parameters(name, folder):
    """A value for each of the template's parameters, as the service would check and pass them."""
    values = {
        "input": f"{folder}/access.log",
        "output": f"{folder}/out/",
        "sites": f"{folder}/sites.csv",
        "statuses": f"{folder}/statuses.csv",
    }
    values |= {
        "params": json.dumps(values),
        "pipeline": f"{folder}/access_logs.rda",
        "rejects": f"{folder}/bad.jsonl",
        "workspace": f"{folder}/space",
        "destination": folder,
        "pool": "pool",
        "topic": name,
        "timestamp": "raw",
        "fields": "raw",
        "window": "1d",
        "from": "-1d",
        "to": "now",
        "where": "raw is not null",
    }
    if name == "eqr_ruleset":
        rules = {
            "in.eqr": f"CONSUME.FILE[{folder}/events.jsonl]({{}}, {{}})",
            "all.eqr": f"FILE.BATCH[{folder}/out]({{}}, {{SEND[SENDALL(*)]}})",
        }
        ruleset = {"RuleName": "a", "RecordGenerator": "in.eqr", "RecordRules": [{"Rule": "all.eqr"}]}
        events = "".join(json.dumps({"raw": line}) + "\n" for line in LINES)
        for file, text in (rules | {"set": json.dumps(ruleset), "config": "{}", "events.jsonl": events}).items():
            locate(folder)[0].pipe_file(f"{folder}/{file}", text.encode())
        values |= {"ruleset": "set", "config": f"{folder}/config"}
    if name == "archive_extract":
        rda.run(rda.LoadFile(values["input"]), rda.ArchiveWrite(folder, "pool", name))
    for each in declared(name).values():
        assert all(re.fullmatch(regex, values[each["name"]]) for regex in each.get("regexes", []))
    return [f"--{each}={values[each]}" for each in declared(name)]


def dataflow(folder):
    places = [f"--{kind}_location={folder}/{kind}" for kind in ("temp", "staging", "template")]
    service = ["--project=test", "--region=test", "--no_auth", "--dataflow_endpoint=http://localhost:9"]
    return ["--runner=DataflowRunner", "--job_name=test", *service, *places]


def staged(folder):
    system, path = locate(folder)
    return {each.rpartition("/")[2]: f"gs://{each}" for each in system.find(f"{path}/staging")}


def test_each_ready_pipeline_has_a_template():
    assert {path.stem for path in ROOT.glob("pipelines/[!_]*.py")} | {"any_rda"} == set(TEMPLATES)


@every_template
def test_the_metadata_names_the_entry_points_options(name):
    usage = launch(name, "--help").partition("\n\n")[0]
    assert set(re.findall(r"--(\w+)", usage)) == set(declared(name))
    assert not any(declared(name)[each].get("isOptional") for each in re.findall(r"(?<!\[)--(\w+)", usage))


def test_the_image_holds_every_entry_point():
    text = (ROOT / "templates/Dockerfile").read_text()
    sources = [ROOT / each for each in " ".join(re.findall(r"^COPY (?!--from)(.+) \S+$", text, re.M)).split()]
    assert all(source.exists() for source in sources)
    assert all(entry_of(name).is_file() and {*entry_of(name).parents} & {*sources} for name in TEMPLATES)
    assert ROOT / re.findall(r"^ARG ENTRY=(.+)\nENV FLEX_TEMPLATE_PYTHON_PY_FILE=/template/\$ENTRY$", text, re.M)[
        0
    ] == (entry_of("any_rda"))


@pytest.mark.gcs
@every_template
def test_the_entry_point_runs_with_the_templates_parameters(name, folder):
    launch(name, *parameters(name, folder))
    archived = rda.ArchiveExtract(folder, "pool", name, undated="include")
    found = rows(archived if name == "archive_write" else rda.LoadFile(f"{folder}/out/"))
    assert len(found) == (len(LINES) if name.startswith(("archive", "eqr")) else EXPECTED_ROWS)


@pytest.mark.dataflow
@every_template
def test_the_entry_point_stages_a_job_for_its_own_image(name, folder):
    launch(name, *parameters(name, folder), *dataflow(folder), "--sdk_container_image=registry.test/beam-rda")
    assert "registry.test/beam-rda" in read_bytes(f"{folder}/template").decode()
    assert [file for file in staged(folder) if file.endswith(".whl")] == []
    graph = beam_runner_api_pb2.Pipeline.FromString(read_bytes(staged(folder)["pipeline.pb"]))
    assert any(each.unique_name.endswith(("Publish", "Finish")) for each in graph.components.transforms.values())


@pytest.mark.dataflow
@pytest.mark.timeout(900)
def test_without_an_image_the_package_and_all_it_needs_are_staged(folder):
    launch("access_logs", *parameters("access_logs", folder), *dataflow(folder), "--requirements_cache=cache")
    files = staged(folder)
    pins = [line.split("==") for line in read_bytes(files["requirements.txt"]).decode().split()]
    assert {"polars", "pcre2", "gcsfs"} <= dict(pins).keys()
    assert not {"torch", "s3fs", "apache-beam"} & dict(pins).keys()
    plain = [re.sub(r"[-_.]+", "_", file.lower()) for file in files]
    assert [
        pin for pin in pins if not any(file.startswith(re.sub(r"[-_.]+", "_", "_".join(pin))) for file in plain)
    ] == []
    [wheel] = [file for file in files if file.startswith("beam_rda-")]
    Path(wheel).write_bytes(read_bytes(files[wheel]))
    subprocess.run([sys.executable, "-m", "pip", "install", "-q", "--no-deps", "--target=there", wheel], check=True)
    assert "beam_rda/languages/grok/patterns/" in "".join(zipfile.ZipFile(wheel).namelist())
    script = "import beam_rda as r; print(r.__file__, r.collect(['5'], r.Grok(pattern='%{INT:n:int}'))['n'][0])"
    output = subprocess.run([sys.executable, "-c", script], cwd="there", capture_output=True, text=True).stdout
    assert output.split() == [str(Path("there/beam_rda/__init__.py").absolute()), "5"]
