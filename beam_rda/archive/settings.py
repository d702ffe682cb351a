"""The JSON settings of Punch's FileBolt and ArchiveSpout, as our parameters."""

import json
from typing import Any

from beam_rda.core.storage import read_text, shown
from beam_rda.errors import FileError

_NAMES = {name: name for name in ("destination", "pool", "topic", "fields", "to", "batch_size")} | {
    "cluster": "destination",
    "from": "from_",
}
_CLUSTER = "is replaced by OpenSearch's URL in --opensearch. The catalog lives with the data; --mirror copies it."
_REPLACED = {"es_cluster_id": _CLUSTER, "elasticsearch_cluster": _CLUSTER}


def read(url: str) -> tuple[dict[str, Any], list[str]]:
    """The parameters, and a note on each setting that has no meaning here."""
    text = read_text(url).strip()
    try:
        given = json.loads(f"{{{text}}}" if text.startswith('"') else text)  # as its documentation shows it
        while inner := next(
            (given[key] for key in ("settings", "bolt_settings", "spout_settings") if key in given), None
        ):
            given = inner
        found = {_NAMES[name]: value for name, value in given.items() if name in _NAMES and value is not None}
    except json.JSONDecodeError as error:
        raise FileError(f"{shown(url)}:{error.lineno}: the file is not JSON: {error.msg}.") from None
    except (TypeError, AttributeError):
        raise FileError(f"{shown(url)}:1: the settings are not a JSON object.") from None
    found |= {"timestamp": "_ppf_timestamp"} if "_ppf_timestamp" in (found.get("fields") or []) else {}
    notes = [
        f"{shown(url)}: {name} {_REPLACED.get(name, 'has no meaning here, and is ignored.')}"
        for name in given
        if name not in _NAMES
    ]
    return found, notes
