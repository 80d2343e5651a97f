"""Positions in any form, as coordinates and what else is known of each site."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from bayesbic.errors import InputError
from bayesbic.graphs import globe, lattices
from bayesbic.graphs.columns import find_axes, plain

_ARRAY_INDICES = (("array_col", "array_row"), ("col", "row"), ("column", "row"))


@dataclass(frozen=True)
class Places:
    """Where sites lie."""

    points: np.ndarray
    columns: pd.DataFrame  # other facts, which may tell slides apart; indexed by the sites' ids
    on_globe: bool = False
    cells: np.ndarray | None = None  # the columns and rows of a hexagonal array, such as Visium's
    notes: tuple[str, ...] = ()


def as_places(positions: Any, columns: pd.DataFrame | None = None, slide: Any = None) -> Places:
    """Find the coordinates in an array or a frame, leaving out the column called `slide`.

    `columns` holds more facts about the same sites.
    """
    table = pd.DataFrame() if columns is None else columns.iloc[:, :0]
    on_globe, notes, names = False, [], []
    if isinstance(positions, pd.DataFrame):
        table = positions.iloc[:, :0]
        if positions.columns.inferred_type != "integer":  # as in an array, numbers name nothing
            table, titles = positions, [str(name) for name in positions.columns]
            numeric = [j for j, dtype in enumerate(table.dtypes) if dtype.kind in "iuf"]
            axes = find_axes(titles, [j for j in numeric if titles[j] != slide])
            positions, on_globe = table.iloc[:, list(axes.columns)], axes.on_globe
            names = [titles[place] for place in axes.columns]
            if len(titles) > len(names):
                notes.append(f"The coordinates are {', '.join(map(repr, names))}.")
    points = _checked(positions, table.index)
    if columns is not None:
        table = pd.concat([columns, table.set_axis(columns.index)], axis=1) if names else columns
    elif len(table) != len(points):
        table = pd.DataFrame(index=pd.RangeIndex(len(points)))
    cells = _array_cells(table)
    if cells is not None and np.array_equal(cells, points):
        points = lattices.hexagonal(cells)
    points = globe.unwrapped(points) if on_globe else points
    others = table.loc[:, ~table.columns.map(str).isin(names)]
    return Places(points, others, on_globe, cells, tuple(notes))


def _checked(positions: Any, ids: pd.Index) -> np.ndarray:
    try:
        points = np.array(positions, float)
    except (TypeError, ValueError):
        raise InputError("positions must be numbers; put the sites' ids in the index") from None
    points = points[:, None] if points.ndim == 1 else points
    if points.ndim != 2 or not 1 <= points.shape[1] <= 3 or not len(points):
        raise InputError(f"positions must be sites by 1 to 3 coordinates, not {points.shape}")
    if not (finite := np.isfinite(points).all(axis=1)).all():
        site = int(np.argmin(finite))
        raise InputError(f"site {str(ids[site] if len(ids) else site)!r} has no finite position")
    return points


def _array_cells(table: pd.DataFrame) -> np.ndarray | None:
    names = [plain(name) for name in table.columns]
    for pair in _ARRAY_INDICES:
        if set(pair) <= set(names):
            both = [table.iloc[:, names.index(name)].astype(object) for name in pair]
            cells = np.column_stack([pd.to_numeric(axis, errors="coerce") for axis in both])
            rows = np.unique(cells[:, 1])  # all even, they are a square lattice's, counted in twos
            if lattices.is_chequered(cells) and (len(rows) == 1 or np.ptp(rows % 2)):
                return cells.astype(float)
    return None
