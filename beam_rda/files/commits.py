"""Publishing a folder's new manifest, and clearing away the parts that it supersedes."""

import glob
from collections.abc import Callable, Collection, Iterable
from contextlib import suppress
from pathlib import Path

from beam_rda.core import manifest, publishing
from beam_rda.core.manifest import Manifest, Part
from beam_rda.core.step import Step
from beam_rda.core.storage import is_local, locate
from beam_rda.errors import FileError

MARK_DIGITS = 12
_SUPERSEDED = ".superseded"
"""In a staging folder: the parts that its run will delete once it has published."""

Revised = Callable[[Manifest | None], Manifest | None]
"""Gives the next manifest, or None if this one already has the parts."""


def on_disk(step: Step, folder: str, root: str, staging: str, parts: list[Part], revised: Revised) -> None:
    """`folder` is `root`, or the folder of a window in it. `staging` is laid out like `root`."""
    with publishing.exclusive(root):
        old = Manifest.read(folder)
        if (new := revised(old)) is None:
            _tidy(step, folder, staging, set(), _paths(old.parts if old else []))
            return
        wanted = _paths(new.parts)
        superseded = _paths(old.parts if old else []) - wanted
        # A new folder is put together aside, so that other tools too see all of it or none.
        ready = folder if Path(folder).exists() else f"{staging}/.ready"
        if old is None and ready == folder:
            publishing.replace_file(f"{folder}/{manifest.NAME}", Manifest().encode())
        moved = {path: f"{staging}{folder.removeprefix(root)}/{path}" for path in _paths(parts) & wanted}
        try:
            if superseded and step.bounded:
                Path(staging).mkdir(exist_ok=True)
                Path(staging, _SUPERSEDED).write_text("\n".join(superseded))
            for path, staged in moved.items():
                if not Path(ready, path).exists():  # or else a stopped attempt has moved it
                    publishing.move(staged, f"{ready}/{path}")
            publishing.replace_file(f"{ready}/{manifest.NAME}", new.encode())
        except (OSError, FileError):  # a network disk may report a rename as failed, and have made it
            if ready == folder:
                _take_back(folder, moved, superseded)
            raise
        if ready != folder:
            publishing.move(ready, folder)
        _tidy(step, folder, staging, superseded, wanted)


def _tidy(step: Step, folder: str, staging: str, superseded: set[str], wanted: set[str]) -> None:
    _delete(folder, (superseded | (_orphans(folder) if step.bounded else set())) - wanted)
    if step.bounded:
        publishing.remove(staging)


def _take_back(folder: str, moved: dict[str, str], superseded: set[str]) -> None:
    """Put the parts that are not published back where they were staged, for a later attempt to find."""
    with suppress(OSError, FileError):
        listed = _paths((Manifest.read(folder) or Manifest()).parts)
        _delete(folder, superseded - listed)
        for path in moved.keys() - listed:
            with suppress(FileNotFoundError):
                Path(folder, path).replace(moved[path])


def _orphans(folder: str) -> set[str]:
    """Parts that a killed run moved in and never listed, or superseded and never deleted, by its staging folder."""
    pattern, found = Path(publishing.staging_url(glob.escape(folder), "*")).name, set[str]()
    for staging in Path(folder).parent.glob(pattern):
        run = staging.name.rsplit(".", 2)[1].partition("-")[0]
        found.update(str(path.relative_to(folder)) for path in Path(folder).rglob(f"part-{run}-*"))
        with suppress(OSError):
            found.update((staging / _SUPERSEDED).read_text().splitlines())
    return found


def in_store(step: Step, folder: str, parts: list[Part], revised: Revised, beginnings: Collection[str]) -> None:
    """The parts are in place already. One conditional write of the manifest publishes them.

    An earlier run with unlisted parts that began at the same place is dead, or about to be overtaken. It is fenced off,
    so that its parts can go.
    """
    once_listed, latest, marks = _paths(parts), Manifest(), set(beginnings)
    present = _stored(folder) if step.bounded else {}

    def change(content: bytes | None) -> bytes | None:
        nonlocal latest
        old = Manifest.decode(folder, content)
        try:
            new = revised(old)
        except FileError:
            _delete(folder, _paths(parts))
            raise
        if new:
            unlisted = (present[path] for path in present.keys() - _paths(new.parts) - _paths(old.parts if old else []))
            runs = (name.split("-")[1] for name in unlisted if name.partition(".")[0][-MARK_DIGITS:] in marks)
            new.fence = max([new.fence, *(f"{run}~" for run in runs if run < step.run_id)])
        latest = new or old or latest
        once_listed.update(_paths(old.parts if old else []))
        return new.encode() if new else None

    for path in once_listed if step.local_run else []:  # from here on, a failure may hide a success
        step.local_run.leftovers.pop(f"{folder}/{path}", None)  # type: ignore[union-attr]
    publishing.revise(f"{folder}/{manifest.NAME}", change)
    ours = f"part-{step.run_id}-{step.number:04x}-"  # a retried bundle leaves parts that no one names
    unwanted = (path for path, name in present.items() if name < f"part-{latest.fence}" or name.startswith(ours))
    _delete(folder, {*once_listed, *unwanted} - _paths(latest.parts))


def discard(run_id: str, folder: str) -> None:
    """Remove from a store the parts that a failed job wrote and did not publish."""
    listed = _paths((Manifest.read(folder) or Manifest()).parts)
    _delete(folder, {path for path, name in _stored(folder).items() if name.startswith(f"part-{run_id}-")} - listed)


def _stored(folder: str) -> dict[str, str]:
    """The parts' names, by their paths. Without the folders inside that have manifests of their own."""
    system, root = locate(folder)
    paths = [path.removeprefix(f"{root}/") for path in system.find(root)]
    others = tuple(path.removesuffix(manifest.NAME) for path in paths if path.endswith(f"/{manifest.NAME}"))
    names = {path: path.rpartition("/")[2] for path in paths if not path.startswith(others)}
    return {path: name for path, name in names.items() if manifest.PART.fullmatch(name)}


def _paths(parts: Iterable[Part]) -> set[str]:
    return {part.path for part in parts}


def _delete(folder: str, paths: Iterable[str]) -> None:
    system, root = locate(folder)
    for path in paths:
        if manifest.PART.fullmatch(path.rpartition("/")[2]) and ".." not in path.split("/"):
            with suppress(OSError):
                system.rm_file(f"{root}/{path}")
                for parent in Path(path).parents[:-1] if is_local(folder) else []:
                    Path(root, parent).rmdir()
