"""Which files a path, glob, folder or URL stands for."""

import datetime as dt
import re
import stat
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any
from urllib.parse import unquote

from fsspec.utils import glob_translate

from beam_rda.core import manifest
from beam_rda.core.storage import EXTRAS, File, absolute, explained, is_local, is_transcoded, is_web, locate, shown
from beam_rda.errors import FileError, suggest

NULL_PARTITION = "__HIVE_DEFAULT_PARTITION__"
_MAGIC = re.compile(r"[*?\[]")


def kind_of(url: str) -> str | None:
    """file, directory or other. fsspec's own `isfile` and `isdir` say no whenever a store fails to answer."""
    system, path = locate(url)
    with explained(url, "read"), suppress(FileNotFoundError, NotADirectoryError):
        if not is_local(url):
            return system.info(path)["type"]
        return {stat.S_IFREG: "file", stat.S_IFDIR: "directory"}.get(stat.S_IFMT(Path(path).stat().st_mode), "other")
    return None


def is_file(url: str) -> bool:
    return kind_of(url) == "file"


def list_files(name: str, required: bool = True) -> list[File]:
    """In the order of their names. Hidden files in a folder, and parts that are not published, are left out."""
    if is_web(name):
        return [File(name)]
    url = absolute(name)
    system, path = locate(url)
    with explained(name, "read"):
        system.invalidate_cache()
        if (kind := kind_of(url)) == "file":
            return [_file(system, url, system.info(path))]
        if kind == "other":
            raise FileError(f"{shown(name)}: cannot read a pipe or a device. Save its content to a file first.")
        root = path if kind else _MAGIC.split(path)[0].rpartition("/")[0]
        if kind:
            matches = {path: {"type": "directory"}}
        else:
            matches = _matching(system, root, path[len(root) :].lstrip("/")) if _MAGIC.search(path) else {}
        found: dict[str, Any] = {}
        for match, info in matches.items():
            is_folder = system.isdir(match) if info.get("islink") else info["type"] == "directory"
            found |= below(system, match) if is_folder else {match: info}
        wanted = path.rpartition("/")[2][:1] if path not in matches else ""
        files = [
            _file(system, url, system.info(each) if info.get("islink") else info, root)
            for each, info in sorted(found.items())
            if (info["type"] != "directory" or info.get("islink"))
            and not each.endswith("/")
            and not any(
                part[:1] in "._" and part[:1] != wanted and "=" not in part
                for part in each[len(root) :].split("/")
                if part
            )
        ]
        files = _published(files)
    if required and not files and not is_file(f"{url.rstrip('/')}/{manifest.NAME}"):
        folder, _, last = path.rpartition("/")
        neighbours = (
            [each.rpartition("/")[2] for each in system.ls(folder, detail=False)]
            if folder and system.isdir(folder)
            else []
        )
        problem = (
            "the folder has no files"
            if path in matches
            else "no file matches"
            if _MAGIC.search(name)
            else "no such file"
        )
        raise FileError(f"{shown(name)}: {problem}.{suggest(last, set(neighbours) - {last}, listing=False)}")
    return files


def _is_store(system: Any) -> bool:
    return system.protocol[0] in EXTRAS


def _entries(system: Any, folder: str, stem: str = "") -> dict[str, Any]:
    """fsspec's own `glob` and `find` pass over a folder that cannot be listed, and so over its rows."""
    try:
        if stem and _is_store(system):  # the store itself leaves the others out
            found = system.find(folder, maxdepth=1, withdirs=True, detail=True, prefix=stem).values()
        else:
            found = system.ls(folder or "/", detail=True)
    except (FileNotFoundError, NotADirectoryError):
        return {}
    except PermissionError as error:
        if (name := folder.rpartition("/")[2]).startswith(".") or name == "lost+found":
            return {}
        raise PermissionError(error.errno, f"{folder} cannot be listed: {error.strerror or error}") from None
    return {name: info for info in found if (name := info["name"].rstrip("/")) != folder}


def below(system: Any, folder: str) -> dict[str, Any]:
    """All that is in a folder, at any depth."""
    if _is_store(system):  # one flat listing, which hides no failure
        return system.find(folder, withdirs=True, detail=True)
    found = _entries(system, folder)
    for name in [name for name, info in found.items() if info["type"] == "directory"]:
        found |= below(system, name)
    return found


def _matching(system: Any, folder: str, pattern: str) -> dict[str, Any]:
    first, _, rest = pattern.partition("/")
    is_deep = first == "**"
    fits = re.compile(glob_translate(pattern if is_deep else first)).match
    candidates = below(system, folder) if is_deep else _entries(system, folder, _MAGIC.split(first)[0])
    found = {name: info for name, info in candidates.items() if fits(name[len(folder) + 1 :])}
    if is_deep or not rest:
        return found
    folders = (name for name, info in found.items() if info["type"] == "directory")
    return {name: info for each in folders for name, info in _matching(system, each, rest).items()}


def _file(system: Any, url: str, info: dict[str, Any], root: str | None = None) -> File:
    path, changed = info["name"], info.get("mtime") or info.get("LastModified") or info.get("created")
    changed = dt.datetime.fromtimestamp(changed, dt.UTC) if isinstance(changed, int | float) else changed
    folders = path[len(root) :].split("/")[:-1] if root is not None else []
    pairs = (folder.split("=", 1) for folder in folders if "=" in folder)
    partition = tuple((unquote(name), None if value == NULL_PARTITION else unquote(value)) for name, value in pairs)
    full = path if is_local(url) else url if root is None else url[: url.rindex(root.strip("/"))] + path.lstrip("/")
    size = None if is_transcoded(info) else info.get("size")
    return File(full, size, changed if isinstance(changed, dt.datetime) else None, partition=partition)


def _published(files: list[File]) -> list[File]:
    @cache
    def parts_of(folder: str) -> dict[str, tuple[manifest.Manifest, manifest.Part]] | None:
        """By the nearest manifest, which a partition's or a window's folder leaves to the one above."""
        if found := manifest.Manifest.read(folder):
            return {f"{folder}/{part.path}": (found, part) for part in found.parts}
        above, _, name = folder.rpartition("/")
        return parts_of(above) if "=" in name or name.startswith("window-") else None

    kept = []
    for file in files:
        folder, _, name = file.url.rpartition("/")
        parts = parts_of(folder) if manifest.PART.fullmatch(name) else {}
        if parts and file.url in parts:
            found, part = parts[file.url]
            kept.append(file._replace(partition=tuple(part.values.items()), columns=tuple(found.columns)))
        elif not manifest.PART.fullmatch(name) or (parts is None and is_local(file.url)):
            kept.append(file)
    return kept


def published_files(folder: str) -> list[File] | None:
    """The parts that a folder's manifest names, if it has one. None of them may be missing."""
    found = manifest.Manifest.read(folder)
    if found is None:
        return None
    files = list_files(folder)
    if missing := {f"{folder}/{part.path}" for part in found.parts} - {file.url for file in files}:
        raise FileError(f"{shown(min(missing))}: this part is in the folder's manifest, and is missing.")
    return files


def find_files(name: str, required: bool = True) -> list[File]:
    whole = None if is_web(name) or is_file(name) else published_files(absolute(name).rstrip("/"))
    return list_files(name, required) if whole is None else whole
