"""Clients for AWS, under an assumed role if one is named."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from beam_rda.errors import StreamError, UnreachableError, import_extra

config, credentials, exceptions, sessions, wire = (
    import_extra(name, "kinesis")
    for name in (
        "botocore.config",
        "botocore.credentials",
        "botocore.exceptions",
        "botocore.session",
        "urllib3.exceptions",
    )
)
_PASSING = ("Throttl", "ThroughputExceeded", "LimitExceeded", "Internal", "Unavailable")


def client(service: str, region: str | None, role: str | None = None) -> Any:
    """It tries again by itself when it is throttled, and renews a role's credentials before they expire."""
    session = sessions.get_session()
    session.set_config_variable("region", region or session.get_config_variable("region"))
    if role:
        fetcher = credentials.AssumeRoleCredentialFetcher(
            session.create_client, session.get_credentials(), role, {"RoleSessionName": "beam_rda"}
        )
        region, session = session.get_config_variable("region"), sessions.get_session()
        session.set_config_variable("region", region)
        session._credentials = credentials.DeferredRefreshableCredentials(fetcher.fetch_credentials, "assume-role")
    return session.create_client(service, config=config.Config(retries={"mode": "standard", "max_attempts": 10}))


def _code(error: Any) -> str:
    return error.response.get("Error", {}).get("Code", "") if isinstance(error, exceptions.ClientError) else ""


@contextmanager
def explained() -> Iterator[None]:
    """A stream of events that is cut off raises urllib3's own errors."""
    try:
        yield
    except (exceptions.BotoCoreError, exceptions.ClientError, wire.HTTPError) as error:
        is_cut = isinstance(error, exceptions.ConnectionError | exceptions.HTTPClientError | wire.HTTPError)
        is_passing = is_cut or any(each in _code(error) for each in _PASSING)
        raise (UnreachableError if is_passing else StreamError)(f"AWS: {error}") from None


@contextmanager
def unless(*codes: str) -> Iterator[None]:
    """Like `suppress`, for these errors of a service."""
    try:
        yield
    except exceptions.ClientError as error:
        if _code(error) not in codes:
            raise
