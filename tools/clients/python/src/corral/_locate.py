"""Finds the program that serves. It runs outside every sandbox, so no workspace may supply it.

A PATH often leads into the project (".venv/bin", "node_modules/.bin"), where an earlier command
could have left a file named "corral". Such entries are passed over, as are relative ones.
"""

from __future__ import annotations

import contextlib
import os
from collections.abc import Iterable
from pathlib import Path

from ._errors import CorralError


def find_corral(option: str | os.PathLike[str] | None, workspace: str) -> str:
    if option is not None:
        return find_program(os.fspath(option), workspace)

    chosen = os.environ.get("CORRAL_EXECUTABLE")
    if chosen and not os.path.isabs(chosen):
        raise CorralError("usage", "CORRAL_EXECUTABLE is relative", "give an absolute path")
    return find_program(chosen or "corral", workspace)


def find_program(name: str, workspace: str) -> str:
    """A name with a slash is the host's own choice, and is taken as it is."""
    if "/" in name:
        return os.path.abspath(name)

    suspect, passed_over = _suspect_folders(workspace), ""
    for entry in os.get_exec_path():
        path = os.path.join(entry, name)
        if not (os.path.isfile(path) and os.access(path, os.X_OK)):
            continue
        if os.path.isabs(path) and not _passes_through(Path(path), suspect):
            return path
        passed_over = f"; {path} does not count, since a sandbox could have written it"
    raise CorralError(
        "unsupported",
        f"cannot find {name} on PATH{passed_over}",
        "install it, or give its absolute path (for corral: executable= or CORRAL_EXECUTABLE)",
    )


def _suspect_folders(workspace: str) -> list[Path]:
    folders = []
    for folder in (".", os.path.expanduser(workspace)):
        with contextlib.suppress(FileNotFoundError):  # The current directory has been removed.
            folders.append(Path(os.path.realpath(folder)))
    # Corral refuses these two as a workspace. Hosts often start there, and ~/.local/bin must count.
    never = (Path("/"), Path(os.path.realpath(os.path.expanduser("~"))))
    return [folder for folder in folders if folder not in never]


def _passes_through(path: Path, folders: Iterable[Path]) -> bool:
    """Whether any step on the way is in one of the folders. A link there could be repointed."""
    for step in (path, *path.parents):
        place = Path(os.path.realpath(step.parent), step.name)
        if any(place.is_relative_to(folder) for folder in folders):
            return True
        if place.is_symlink() and _passes_through(place.parent / os.readlink(place), folders):
            return True
    return False
