"""PNG, JPEG, TIFF and ENVI files, which GDAL decodes. Only the file and its sidecars are read."""

from __future__ import annotations

import glob
import logging
import math
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import rasterio
import tifffile
from PIL import Image
from rasterio.enums import ColorInterp, MaskFlags
from rasterio.errors import NotGeoreferencedWarning, RasterioIOError
from rasterio.io import DatasetReader

from bayesbic.errors import InputError
from bayesbic.graphs.ids import count
from bayesbic.io.images import Array, is_no_data
from bayesbic.io.limits import check_size

_COLOURS = ["red", "green", "blue"]
_ORIENTATION = 274  # the tag's number, in TIFF and EXIF
_MASK_OR_OVERVIEW = tifffile.FILETYPE.MASK | tifffile.FILETYPE.REDUCEDIMAGE
_ENVI_ENDINGS = ("", ".img", ".dat", ".raw", ".bin", ".bsq", ".bil", ".bip")

# tifffile complains of common no-data values, in a tag that only GDAL is asked about here.
logging.getLogger("tifffile").addFilter(lambda record: "GDAL_NODATA" not in record.getMessage())


def read_picture(path: Path, classes: bool = False) -> Array:
    """Read a PNG, JPEG or TIFF. With `classes`, a TIFF's palette is only there for show."""
    with _opened(path, "GTiff", "PNG", "JPEG") as dataset:
        if dataset.driver == "GTiff":
            return _tiff(path, dataset, classes)
        array = _bands(dataset, has_palette=dataset.colorinterp[0] == ColorInterp.palette)
    with Image.open(path, formats=("PNG", "JPEG")) as picture:
        return _upright(_in_colours(array), picture.getexif().get(_ORIENTATION))


def read_envi(header: Path) -> Array:
    """Read the file that an ENVI header describes, without the bands that it lists as bad."""
    header.stat()
    beside = [header.with_suffix(end) for low in _ENVI_ENDINGS for end in (low, low.upper())]
    source = next((other for other in beside if other.is_file()), None)
    if source is None:
        raise InputError(f"found no data file beside the header, such as {beside[2].name}")
    with _opened(source, "ENVI") as dataset:
        fields = {name.lower(): text for name, text in dataset.tags(ns="ENVI").items()}
        size = math.prod(dataset.shape) * dataset.count * np.dtype(dataset.dtypes[0]).itemsize
        size += int(fields.get("header_offset") or 0)
        if source.stat().st_size < size and fields.get("file_compression") != "1":
            raise InputError(f"{source.name} is shorter than its header says")  # GDAL would add 0s
        flags = fields.get("bbl", "").strip("{} ").replace(",", " ").split() or "1" * dataset.count
        good = [band for band, flag in enumerate(flags, 1) if float(flag)]
        if len(flags) != dataset.count or not good:
            raise InputError(f"its bbl must flag each of {dataset.count} bands, and some as good")
        array = _bands(dataset, good)
    bad = len(flags) - len(good)
    note = f"Left out {count(bad, 'band')} that the header's bbl marks as bad."
    return replace(array, notes=(note,) if bad else ())


@contextmanager
def _opened(path: Path, *drivers: str, page: int | None = None) -> Iterator[Any]:
    """Open a local file in one of these formats. A `page` of a TIFF is given by its offset."""
    path = path.absolute()
    path.stat()  # GDAL would take some names that are no file's for addresses
    # GDAL opens masks and overviews in any format, and some formats point to other sources.
    for end in (".msk", ".ovr") if page is None else ():
        for other in path.parent.glob(glob.escape(path.name) + end, case_sensitive=False):
            with _opened(other, "GTiff"):
                pass
    name = str(path) if page is None else f"GTIFF_DIR:off:{page}:{path}"
    with warnings.catch_warnings(), rasterio.Env(GDAL_PNG_WHOLE_IMAGE_OPTIM="NO"):
        warnings.simplefilter("ignore", NotGeoreferencedWarning)
        try:
            with DatasetReader(name, driver=list(drivers)) as dataset:
                if dataset.tags(ns="OVERVIEWS"):
                    raise InputError("it points to another file for its overviews; remove that tag")
                yield dataset
        except RasterioIOError as error:
            reason = " ".join(str(error.__cause__ or error).replace(name, path.name).split())
            kinds = " or ".join(drivers).replace("GTiff", "TIFF")
            raise InputError(f"{path.name} is damaged, or is no {kinds} file ({reason})") from None


def _bands(dataset: Any, bands: list[int] | None = None, has_palette: bool = False) -> Array:
    bands = bands or list(dataset.indexes)
    check_size((dataset.height * dataset.width, len(bands)))
    values = np.moveaxis(dataset.read(bands), 0, -1)
    inside, no_data, notes = np.ones(dataset.shape, bool), dataset.nodata, []
    flags = dataset.mask_flag_enums[0]
    if MaskFlags.per_dataset in flags and MaskFlags.alpha not in flags:
        inside = dataset.read_masks(1) > 0
        no_data = None if MaskFlags.nodata in flags else no_data  # then it is a whole colour
    if len(bands) > 1 and dataset.colorinterp[bands[-1] - 1] == ColorInterp.alpha:
        alpha = values[..., -1]
        if dataset.driver == "PNG" or _is_alpha(alpha):
            inside, values, bands = inside & (alpha > 0), values[..., :-1], bands[:-1]
        else:
            notes.append(f"Band {bands[-1]} is tagged as transparency, but was read as data.")
    if no_data is not None:
        inside &= ~is_no_data(values, no_data).all(axis=-1)
    names = [f"band {band}" for band in bands]
    array = Array(values, names, no_data, inside, tuple(notes), **_georeferencing(dataset))
    if not has_palette:
        return array
    palette = np.array(list(dataset.colormap(1).values()), np.uint8)
    colours = palette.take(values[..., 0], axis=0, mode="clip")
    inside &= colours[..., 3] > 0
    return _in_colours(replace(array, values=colours[..., :3], no_data=None, mask=inside))


def _is_alpha(band: np.ndarray) -> bool:
    """A scene's fourth band is often tagged as alpha. True alpha is mostly on or off."""
    return bool(2 * (band == band.max()).sum() > (band > 0).sum() > 0)


def _georeferencing(dataset: Any) -> dict[str, Any]:
    if dataset.transform.is_identity:
        return {}
    crs = dataset.crs.to_wkt() if dataset.crs else None
    return {"crs": crs, "transform": tuple(dataset.transform)[:6]}


def _in_colours(array: Array) -> Array:
    if (array.values == array.values[..., :1]).all():  # grey is often saved as three equal bands
        return replace(array, values=array.values[..., :1], bands=["grey"])
    return replace(array, bands=_COLOURS)


def _upright(array: Array, orientation: Any) -> Array:
    """The picture as viewers show it, given its EXIF orientation from 1 to 8."""
    if orientation not in range(2, 9) or array.transform is not None:
        return array

    def turned(cells: np.ndarray) -> np.ndarray:
        cells = cells[::-1] if orientation in (3, 4, 6, 7) else cells
        cells = cells[:, ::-1] if orientation in (2, 3, 7, 8) else cells
        return cells.swapaxes(0, 1) if orientation > 4 else cells

    return replace(
        array,
        values=turned(array.values),
        mask=None if array.mask is None else turned(array.mask),
        notes=(*array.notes, "Turned the picture as its orientation tag says."),
    )


def _tiff(path: Path, dataset: Any, classes: bool) -> Array:
    """GDAL knows pages, but not what a microscope means by them. tifffile does."""
    with tifffile.TiffFile(path) as file:
        first = file.pages.first
        images = [one for one in file.series if not one.keyframe.subfiletype & _MASK_OR_OVERVIEW]
        alike = [one for one in images if one.shape == images[0].shape]
        if sum(one.size for one in alike) > first.size:
            array = _pages(alike, dataset)
        else:
            has_palette = first.photometric == tifffile.PHOTOMETRIC.PALETTE and not classes
            array = _bands(dataset, has_palette=has_palette)
            array = _upright(array, first.tags.valueof(_ORIENTATION))
    if others := len(images) - len(alike):
        note = f"Left out {count(others, 'later image')} of another size."
        return replace(array, notes=(*array.notes, note))
    return array


def _pages(stacks: list[Any], dataset: Any) -> Array:
    """Stacks of one shape: their slices make a volume, and their other axes its bands."""
    check_size((len(stacks), *stacks[0].shape))
    values, axes = np.stack([_stack(one) for one in stacks]), "I" + stacks[0].axes
    space = [axes.index(axis) for axis in "ZYX" if axis in axes]
    values, mask = np.moveaxis(values, space, range(len(space))), None
    if dataset.colorinterp[-1] == ColorInterp.alpha and _is_alpha(alpha := values[..., -1]):
        values, mask = values[..., :-1], alpha.reshape(*alpha.shape[: len(space)], -1).any(axis=-1)
    values = values.reshape(*values.shape[: len(space)], -1)
    pages = len(stacks) > 1 or bool(set(axes[1:]) & set("IQ"))
    return Array(values, None, dataset.nodata, mask, pages=pages, **_georeferencing(dataset))


def _stack(series: Any) -> np.ndarray:
    if series.dataoffset is not None:  # one plain block, which may have no page but the first
        return series.asarray()
    planes = []
    for page in series.pages:
        if page is None:
            raise InputError("some of the stack's pages are missing; keep its files together")
        with _opened(Path(page.parent.filehandle.path), "GTiff", page=page.offset) as dataset:
            plane = dataset.read()
        planes.append(np.moveaxis(plane, 0, -1) if page.keyframe.axes.endswith("S") else plane)
    return np.reshape(planes, series.shape)
