"""Write files so that a kill or a full disk never damages what was there."""

from __future__ import annotations

import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from bayesbic.errors import InputError

STAGING_PREFIX = ".unfinished-"


class Unwritable(InputError):
    """Files cannot go in a folder, and nothing there has changed."""

    def __init__(self, reason: str, remedy: str = "") -> None:
        super().__init__(reason, remedy)
        self.reason, self.remedy = reason, remedy

    def __str__(self) -> str:
        return f"{self.reason}; choose another folder" + (self.remedy and f", or {self.remedy}")


class Occupied(Unwritable):
    """The folder could be written, but something there is in the way."""


@contextmanager
def staging(directory: Path) -> Iterator[Path]:
    """A scratch folder inside `directory`, from which finished files move by one rename."""
    try:
        directory.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(prefix=STAGING_PREFIX, dir=directory) as scratch:
            yield Path(scratch)
    except OSError as error:
        raise Unwritable(f"cannot write in {directory}: {error.strerror or error}") from error


def flush(path: Path) -> None:
    """Wait until a file is on the disk. Some file systems report a lack of space only now."""
    with path.open("r+b") as file:
        os.fsync(file.fileno())


def replace_file(path: Path, content: bytes) -> None:
    """Give `path` this content, or leave it as it was."""
    if path.is_dir():
        raise InputError(f"{path} is a folder; give the name of a file")
    with staging(path.parent) as scratch:
        staged = scratch / path.name
        staged.write_bytes(content)
        flush(staged)
        staged.replace(path)
