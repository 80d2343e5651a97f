"""What the names of a table's columns say: which are coordinates, slides or classes."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass

from bayesbic.errors import InputError

# What the names of the first and second axis differ by, as in center_x and center_y.
_ON_A_PLANE = {"x": "y", "col": "row", "column": "row", "east": "north", "easting": "northing"}
_ON_THE_GLOBE = {"longitude": "latitude", "long": "lat", "lon": "lat", "lng": "lat"}
# The first axis, where a table has several pairs. Pixels come before array indices.
_PREFERRED = (
    *("x", "pxl_col_in_fullres", "imagecol", "x_centroid", "center_x", ".*global.*"),
    *(*_ON_THE_GLOBE, "array_col", "col", "column", ".*"),
)
AXIS_NAMES = frozenset(
    {"z", "pxl_row_in_fullres", "imagerow", "y_centroid", "center_y", "array_row", *_PREFERRED}
    | {name for pair in (_ON_A_PLANE | _ON_THE_GLOBE).items() for name in pair}
)
_ENDING = "(id|name|no|nr|num|number|index|key|label)?"
_ROLES = {
    "slide": f"(slide|section|library){_ENDING}",
    "sample": "(brain|tissue)?(slide|section|library|sample|slice|specimen|patient|donor|subject"
    f"|mouse|animal|replicate|core|bregma|origident)s?{_ENDING}",
    "tile": f"(batch|dataset|image|fov|roi|tile|well){_ENDING}",  # these may be parts of one tissue
    "class": ".*(type|class|clust|label|annot|leiden|louvain|lineage|population|domain|layer|niche"
    "|truth|phase|intissue|segmentation|category|habitat|landuse|landcover).*",
}


def plain(name: object) -> str:
    """A column's name in lower case, with its words joined by underscores."""
    return re.sub(r"[\s.-]+", "_", str(name).strip().lower())


def role(name: object) -> str | None:
    """Whether a column is named like a slide, a sample, a tile or a class of sites."""
    letters = re.sub(r"[\W_]", "", str(name).lower())
    return next((role for role, names in _ROLES.items() if re.fullmatch(names, letters)), None)


@dataclass(frozen=True)
class Axes:
    """The places of the coordinates among the columns: x or longitude first."""

    columns: tuple[int, ...]
    on_globe: bool = False


def find_axes(titles: Sequence[str], spare: Sequence[int]) -> Axes:
    """The columns that are named as coordinates, or else the `spare` columns of numbers.

    A third axis must be named as one: it could as well be a height, an area or a slide.
    """
    ranked: dict[tuple[int, bool], list[Axes]] = {}
    for axes in _named([plain(title) for title in titles]):
        first, second = (titles[place].strip() for place in axes.columns[:2])
        rank = next(i for i, name in enumerate(_PREFERRED) if re.fullmatch(name, plain(first)))
        # R calls a column of row numbers X, beside x and y.
        ranked.setdefault((rank, first.islower() != second.islower()), []).append(axes)
    if ranked and len(best := ranked[min(ranked)]) == 1:
        return best[0]
    spare = [place for place in spare if role(titles[place]) is None]
    if not ranked and len(spare) in (1, 2):
        return Axes(tuple(spare))
    doubtful = [place for axes in best for place in axes.columns] if ranked else spare
    names = [repr(titles[place]) if titles[place] else f"column {place + 1}" for place in doubtful]
    raise InputError(
        f"cannot tell the coordinates{' among ' if names else ''}{', '.join(names[:8])}; name "
        "their columns x and y (and z, for a third axis), or longitude and latitude"
    )


def _named(names: list[str]) -> list[Axes]:
    found = []
    for place, name in enumerate(names):
        for first, second in (_ON_A_PLANE | _ON_THE_GLOBE).items():
            for match in re.finditer(first, name):
                before, after = name[: match.start()], name[match.end() :]
                third = before + "z" + after
                depth = [names.index(third)] if first == "x" and third in names else []
                found += [
                    Axes((place, other, *depth), first in _ON_THE_GLOBE)
                    for other, partner in enumerate(names)
                    if partner == before + second + after
                ]
    # Degrees are also named unevenly: Longitude (°E) and Latitude (°N), or Longitude and Lat.
    words = [re.split("[^a-z]", name)[0] for name in names]
    east = [j for j, word in enumerate(words) if word in _ON_THE_GLOBE]
    north = [j for j, word in enumerate(words) if word in _ON_THE_GLOBE.values()]
    if not found and len(east) == len(north) == 1:
        return [Axes((*east, *north), True)]
    return list(dict.fromkeys(found))
