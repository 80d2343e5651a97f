"""Where cached files go, so that neither the install nor the home folder need be writable."""

import atexit
import functools
import os
import shutil
import stat
import sys
import tempfile
from contextlib import suppress
from pathlib import Path

import platformdirs

_PRIVATE = 0o700


@functools.cache
def cache_folder() -> Path:
    """``$BAYESBIC_CACHE``, the user's cache folder or a temporary one: the first that will do."""
    chosen = os.environ.get("BAYESBIC_CACHE")
    candidates = [Path(chosen).absolute()] if chosen else []
    with suppress(RuntimeError):  # there is no home
        candidates.append(Path(platformdirs.user_cache_dir("bayesbic")).expanduser())
    for folder in filter(_is_writable, candidates):
        with suppress(OSError):
            folder.mkdir(_PRIVATE, parents=True, exist_ok=True)
            return folder
    return _temporary_folder()


def shelter_libraries() -> None:
    """Lend our cache folder to PyTensor and Matplotlib if they cannot write in the home folder.

    PyTensor would fail, and Matplotlib would warn and list the fonts again at each start. Folders
    that the user has set still win.
    """
    try:
        home = Path.home()
    except RuntimeError:  # no $HOME and no account, which PyTensor cannot start with
        os.environ["HOME"] = str(cache_folder())
        return
    if _is_writable(home / ".pytensor"):
        return
    _move_pytensor(cache_folder() / "pytensor")
    if not _is_writable(Path(os.environ.get("XDG_CONFIG_HOME") or home / ".config", "matplotlib")):
        os.environ.setdefault("MPLCONFIGDIR", str(cache_folder() / "matplotlib"))


def _move_pytensor(folder: Path) -> None:
    # A settings file ranks below the user's own files and flags; a flag would override them.
    with tempfile.NamedTemporaryFile("w", dir=folder.parent, delete=False) as settings:
        settings.write(f"[global]\nbase_compiledir = {folder}\n".replace("%", "%%"))
    ours = Path(settings.name).replace(folder.with_name("pytensorrc"))
    os.environ["PYTENSORRC"] = f"{ours}{os.pathsep}{os.environ.get('PYTENSORRC', '~/.pytensorrc')}"
    # After `import pymc` it has read its settings and frozen this one, but has written nothing yet.
    if pytensor := sys.modules.get("pytensor"):
        setting = type(pytensor.config).base_compiledir
        if setting.is_default:
            setting.val = folder


def _is_writable(folder: Path) -> bool:
    """Whether this folder takes new files, or could be made."""
    nearest = next((path for path in (folder, *folder.parents) if os.access(path, os.F_OK)), None)
    return nearest is not None and nearest.is_dir() and os.access(nearest, os.W_OK | os.X_OK)


def _temporary_folder() -> Path:
    """A folder that nobody else can write in, because loading a cached file runs its code."""
    if hasattr(os, "getuid"):
        folder = Path(tempfile.gettempdir(), f"bayesbic-{os.getuid()}")
        with suppress(OSError):
            folder.mkdir(_PRIVATE, exist_ok=True)
            found = folder.lstat()
            is_private = stat.S_ISDIR(found.st_mode) and found.st_mode & 0o777 == _PRIVATE
            if is_private and found.st_uid == os.getuid():
                return folder
    for_this_run = tempfile.mkdtemp(prefix="bayesbic-")
    atexit.register(shutil.rmtree, for_this_run, ignore_errors=True)
    return Path(for_this_run)
