"""Reading a profile."""

import os
from collections.abc import Mapping
from typing import Annotated, Any

import pydantic
import yaml

from beam_rda.core.parameters import text
from beam_rda.core.storage import read_text, shown
from beam_rda.errors import ParameterError, import_extra, suggest
from beam_rda.hub.lake import Lake

Profile = Annotated[Any, pydantic.PlainValidator(lambda value: value if isinstance(value, Mapping) else text(value))]
_KINDS = {"iceberg": ("pyiceberg", "hub"), "impala": ("impala", "impala")}
"""The library and the extra that each needs."""


def open_lake(profile: str | Mapping[str, Any] | None, workspace: str) -> Lake:
    """From a YAML file, or the settings themselves. By default `$RDA_HUB_PROFILE`, or Iceberg in the workspace."""
    profile = profile or os.environ.get("RDA_HUB_PROFILE") or {}
    place, given = ("profile", profile) if isinstance(profile, Mapping) else (shown(profile), _read(profile))
    kind = str(given.get("kind", "iceberg")).lower()
    if kind not in _KINDS:
        raise ParameterError(f"{place}: there is no kind {kind!r}.{suggest(kind, _KINDS)}", "profile")
    import_extra(*_KINDS[kind])
    model = getattr(import_extra(f"beam_rda.hub.{kind}", _KINDS[kind][1]), kind.title())
    try:
        return model.model_validate({**given, "kind": kind}, context={"workspace": workspace})
    except pydantic.ValidationError as failure:
        problems = (
            f"there is no setting {name!r}.{suggest(name, model.model_fields, listing=len(each['loc']) == 1)}"
            if each["type"] == "extra_forbidden"
            else f"{name}{': ' * bool(name)}{each['msg'].removeprefix('Value error, ').rstrip('.')}."
            for each in failure.errors()
            for name in [".".join(map(str, each["loc"]))]
        )
        raise ParameterError("\n".join(f"{place}: {problem}" for problem in problems), "profile") from None


def _read(url: str) -> Mapping[str, Any]:
    try:
        given = yaml.safe_load(read_text(url)) or {}
    except yaml.MarkedYAMLError as error:
        raise ParameterError(f"{shown(url)}:{error.problem_mark.line + 1}: {error.problem}.", "profile") from None
    if not isinstance(given, Mapping):
        raise ParameterError(f"{shown(url)}: a profile is a mapping of settings, such as `kind: iceberg`.", "profile")
    return given
