"""Arrays from NumPy, MATLAB and raster files."""

from __future__ import annotations

import math
import zipfile
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import IO

import numpy as np
from scipy import sparse

from bayesbic.errors import InputError
from bayesbic.io.files import extension, listed
from bayesbic.io.images import Array
from bayesbic.io.limits import check_size
from bayesbic.io.objects import check_sparse, dense

_RASTERS = (".png", ".jpg", ".jpeg", ".tif", ".tiff", ".hdr")


def is_array_file(path: Path) -> bool:
    return extension(path) in (*_READERS, *_RASTERS)


def read_array(path: Path, name: str | None = None, *, usual: str | None = None) -> Array:
    """Read an array file. Of several arrays, take `name`, else `usual`, else the only image.

    `usual` is what the file is read as, if not as data: ``"labels"`` or ``"mask"``. Only data
    stay sparse.
    """
    if extension(path) in _READERS:
        array = _READERS[extension(path)](path, _chooser(name, usual))
        return replace(array, values=dense(array.values)) if usual else array
    from bayesbic.io import rasters  # GDAL is slow to load

    if extension(path) == ".hdr":
        return rasters.read_envi(path)
    return rasters.read_picture(path, classes=usual is not None)


type Chooser = Callable[[dict[str, tuple[int, ...]]], tuple[str, tuple[str, ...]]]


def _chooser(name: str | None, usual: str | None) -> Chooser:
    def choose(shapes: dict[str, tuple[int, ...]]) -> tuple[str, tuple[str, ...]]:
        if name is not None and name not in shapes:
            raise InputError(f"there is no array {name!r}, only {listed(list(shapes))}")
        if not shapes:
            raise InputError("the file is empty: it holds no array")
        axes = {key: sum(side > 1 for side in shape) for key, shape in shapes.items()}
        best = [key for key in shapes if key == (name or usual)] or [
            key for key in shapes if axes[key] == max(axes.values())
        ]
        if len(best) > 1:
            raise InputError(f"the arrays {listed(best)} may all be data; choose one with --array")
        check_size(shapes[best[0]])
        guessed = name is None and len(shapes) > 1
        return best[0], (f"Read the array {best[0]!r} (see --array).",) if guessed else ()

    return choose


def _npy(path: Path, choose: Chooser) -> Array:
    with path.open("rb") as file:
        check_size(_npy_shape(file))
    return Array(np.load(path, allow_pickle=False))


def _npz(path: Path, choose: Chooser) -> Array:
    with zipfile.ZipFile(path) as archive:
        members = [member for member in archive.namelist() if member.endswith(".npy")]
        shapes = {member[:-4]: _npy_shape(archive.open(member)) for member in members}
    with np.load(path, allow_pickle=False) as arrays:
        if {"format", "shape", "data"} <= shapes.keys():
            check_sparse(arrays["shape"].tolist(), math.prod(shapes["data"]))
            return Array(sparse.load_npz(path))
        name, notes = choose(shapes)
        return Array(arrays[name], notes=notes)


def _npy_shape(file: IO[bytes]) -> tuple[int, ...]:
    """The shape, without loading the values."""
    npy = np.lib.format
    first = npy.read_magic(file) == (1, 0)
    return (npy.read_array_header_1_0 if first else npy.read_array_header_2_0)(file)[0]


def _matlab(path: Path, choose: Chooser) -> Array:
    from scipy import io

    try:
        name, notes = choose({key: shape for key, shape, _ in io.whosmat(str(path))})
        values = io.loadmat(str(path), variable_names=[name])[name]
    except (NotImplementedError, io.matlab.MatReadError):
        raise InputError("this MATLAB file cannot be read; save it with -v7") from None
    return Array(values, notes=notes)


_READERS = {".npy": _npy, ".npz": _npz, ".mat": _matlab}
