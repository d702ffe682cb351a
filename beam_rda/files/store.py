"""Where datasets lie in the workspace."""

import re

from beam_rda.core import manifest, publishing
from beam_rda.core.storage import explained, locate
from beam_rda.files.listing import is_file, kind_of

NAME = re.compile(r"\w[\w. -]{0,150}")


def folder_of(name: str, workspace: str) -> str:
    return f"{workspace}/datasets/{name}"


def stored_names(workspace: str) -> list[str]:
    system, path = locate(f"{workspace}/datasets")
    with explained(workspace, "read"):
        system.invalidate_cache()
        folders = system.ls(path, detail=False) if kind_of(f"{workspace}/datasets") == "directory" else []
    names = filter(NAME.fullmatch, (folder.rstrip("/").rpartition("/")[2] for folder in folders))
    return sorted(name for name in names if is_file(f"{folder_of(name, workspace)}/{manifest.NAME}"))


def delete(folder: str) -> None:
    """The manifest goes first, and with it the whole dataset at once."""
    system, path = locate(folder)
    with explained(folder, "delete"), publishing.exclusive(folder):
        system.rm_file(f"{path}/{manifest.NAME}")
        publishing.remove(folder)
