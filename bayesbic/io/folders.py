"""Hold a folder against other runs, and find another when it cannot be written."""

from __future__ import annotations

import os
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout

from bayesbic.io.atomic import STAGING_PREFIX, Occupied, staging

_LOCK_FILE = ".bayesbic-lock"


@contextmanager
def hold(folder: Path) -> Iterator[None]:
    """Make a folder, check that it can be written, and keep other runs out of it.

    The lock is the operating system's, so it ends with the process, however that ends. Folders
    that were made here and are still empty at the end are removed.
    """
    with ExitStack() as held:
        for made in reversed([p for p in (folder, *folder.parents) if not os.path.lexists(p)]):
            held.callback(_remove, made)
        with staging(folder) as scratch:
            (scratch / "probe").write_text("probe")
            try:
                held.enter_context(FileLock(folder / _LOCK_FILE, timeout=0))
            except Timeout:
                raise Occupied(f"another run is using {folder}", "wait for it to end") from None
            except OSError:
                pass  # some network disks have no locks; a fit that then collides goes elsewhere
            else:
                held.callback(_remove, folder / _LOCK_FILE)
        yield


def contents(folder: Path) -> set[str]:
    """The names in a folder, without what a killed run leaves."""
    names = {path.name for path in folder.glob("*")}
    return {name for name in names if name != _LOCK_FILE and not name.startswith(STAGING_PREFIX)}


def spare_folders() -> Iterator[Path]:
    """New private folders to try in turn: here, at home, and among the temporary files."""
    for place in (".", os.path.expanduser("~"), None):  # noqa: PTH111  (pathlib's may raise)
        try:
            folder = Path(tempfile.mkdtemp(prefix="bayesbic-rescued-", dir=place))
        except OSError:
            continue
        yield folder
        _remove(folder)


def _remove(path: Path) -> None:
    """Remove a file or an empty folder, if that can be done."""
    with suppress(OSError):
        path.rmdir() if path.is_dir() else path.unlink()
