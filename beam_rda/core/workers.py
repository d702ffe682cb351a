"""Where a pipeline's workers are, what they can reach, and what must be sent to them."""

import os
import re
from collections.abc import Mapping
from functools import cache
from pathlib import Path, PurePosixPath
from typing import Any

import apache_beam as beam
from apache_beam.options import pipeline_options as beam_options

from beam_rda.core.shipping import Shipment
from beam_rda.core.storage import EXTRAS, absolute, explained, is_local, locate, sha256_of, shown
from beam_rda.errors import ParameterError, RdaError

_SECRET_OPTION = re.compile("secret_access_key|session_token|password|azure_connection_string")
_REFERENCE = re.compile(r"([A-Za-z_]\w*)=(projects/[^/]+/secrets/[^/]+/versions/[^/]+|arn:aws[-\w]*:secretsmanager:.+)")


class Workers:
    def __init__(self, pipeline: beam.Pipeline, workspace: str, shared: list[str], secrets: list[str]) -> None:
        options, runner = pipeline.options, type(pipeline.runner).__name__
        is_direct = runner.endswith(("DirectRunner", "FnApiRunner"))
        mode = options.view_as(beam_options.DirectOptions).direct_running_mode
        self.in_process = is_direct and mode != "multi_processing"
        self.threads = options.view_as(beam_options.DirectOptions).direct_num_workers if self.in_process else 1
        self.remote = not is_direct and _environment(runner, options) != "LOOPBACK"
        """They are taken to share no disk and no environment variables with this process."""
        self.shared = [absolute(folder) for folder in shared]
        self.secrets = _references(secrets)
        cloud = options.view_as(beam_options.GoogleCloudOptions)
        self.stores = [url for url in (workspace, cloud.temp_location, cloud.staging_location) if url]
        self.shipment = Shipment(options) if self.remote else None
        for name, value in options.get_all_options(drop_default=True).items() if not self.in_process else []:
            if value and _SECRET_OPTION.search(name):
                raise ParameterError(f"--{name} would be stored with the job. {_BY_REFERENCE}")

    def need(self, extra: str | None) -> None:
        """The workers must have this one of our optional dependencies."""
        if self.shipment and extra:
            self.shipment.add(extra)

    def can_open(self, url: str) -> bool:
        return not (self.remote and is_local(url)) or any(map(Path(absolute(url)).is_relative_to, self.shared))

    def reach(self, url: str, what: str = "") -> None:
        """Refuse a place that the workers cannot open, or whose URL would put a credential in the job graph."""
        if not self.can_open(url):
            raise ParameterError(
                f"{what}{url} is a path on this machine, which the runner's workers cannot open. Use an s3:// or "
                "gs:// URL, or name a folder that every worker has mounted with --rda_shared_folder."
            )
        if not self.in_process and shown(url) != url:
            raise ParameterError(
                f"{shown(url)}: the URL has a password or a query, which would be stored with the job. {_BY_REFERENCE}"
            )
        self.need(EXTRAS.get(url.partition("://")[0]))

    def copy_of(self, url: str) -> str:
        """A URL at which the workers find this file. A local one is uploaded, once for each content."""
        if self.can_open(url):
            self.reach(url)
            return url
        store = next(filter(self.can_open, self.stores), None)
        if store is None:
            raise ParameterError(f"{url} must be sent to the workers. Give --temp_location, as an s3:// or gs:// URL.")
        copy = f"{store.rstrip('/')}/beam_rda_staged/{sha256_of(url)}/{PurePosixPath(url).name}"
        self.reach(copy)
        system, path = locate(copy)
        with explained(copy, "write"):
            if not system.isfile(path):
                system.put_file(url, path)
        return copy


_BY_REFERENCE = "Give it to the workers in their environment, or with --rda_secret."


def _environment(runner: str, options: Any) -> str:
    """What Beam will choose."""
    embedded = runner == "FlinkRunner" and options.view_as(beam_options.FlinkRunnerOptions).flink_master in (
        "[auto]",
        "[local]",
    )
    given = options.view_as(beam_options.PortableOptions).environment_type
    return given or ("LOOPBACK" if embedded or runner == "PrismRunner" else "DOCKER")


def _references(given: list[str]) -> dict[str, str]:
    found = [_REFERENCE.fullmatch(each) for each in given]
    if not all(found):
        raise ParameterError(
            "Write --rda_secret NAME=REFERENCE, where the reference is projects/P/secrets/S/versions/V in Google's "
            "Secret Manager, or an ARN in AWS Secrets Manager. It is never the secret itself."
        )
    return {each[1]: each[2] for each in found if each}


def provide(secrets: Mapping[str, str]) -> None:
    """Set these environment variables, from the secret managers that their references name."""
    for name, reference in secrets.items():
        os.environ[name] = _secret(reference)


@cache
def _secret(reference: str) -> str:
    from apache_beam.utils import secret

    is_aws = reference.startswith("arn:")
    source = secret.AwsSecret(reference, region_name=reference.split(":")[3]) if is_aws else secret.GcpSecret(reference)
    try:
        return source.get_str()
    except RuntimeError as error:
        raise RdaError(str(error)) from None
