"""Names for the shell to complete. Only this machine is looked at: a Tab must not wait for a server."""

import os
from pathlib import Path

import typer


def _local_workspace(context: typer.Context) -> str | None:
    from beam_rda.core.storage import is_local, workspace_url

    return url if is_local(url := workspace_url(context.params.get("workspace"))) else None


def bots() -> list[str]:
    """Without their prefixes, which `bots` does not need: bash ends a word at a colon."""
    import beam_rda.launch.known  # noqa: F401
    from beam_rda.core import registry

    return sorted({bot.text_name.partition(":")[2] for bot in registry.every()})


def datasets(context: typer.Context) -> list[str]:
    from beam_rda.files import store

    return store.stored_names(url) if (url := _local_workspace(context)) else []


def streams(context: typer.Context) -> list[str]:
    """Those of the embedded log."""
    from beam_rda.streams import connecting

    url = _local_workspace(context)
    if context.params.get("streams") or os.environ.get(connecting.VARIABLE) or not url:
        return []
    server = connecting.broker_at(None, url)
    return sorted(connecting.connect(server).streams()) if Path(server.url).is_dir() else []


def systems() -> list[str]:
    return sorted({path.stem for path in Path("systems").glob("*") if path.suffix in (".yaml", ".yml", ".py")})
