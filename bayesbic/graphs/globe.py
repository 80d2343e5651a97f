"""Sites at a longitude and a latitude. Distances are in degrees of a great circle."""

import numpy as np

from bayesbic.errors import InputError
from bayesbic.graphs import lattices

CRS = "OGC:CRS84"  # longitude, then latitude
KM_PER_DEGREE = 111.2


def unwrapped(degrees: np.ndarray) -> np.ndarray:
    """The positions, with longitudes that run on across the date line if the sites do."""
    for name, axis, most in zip(("longitude", "latitude"), degrees.T, (360, 90), strict=True):
        if len(past := axis[np.abs(axis) > most]):
            raise InputError(
                f"the {name} {past[0]:g} is past {most} degrees; swap the columns' names if they "
                "are the wrong way round, or name them x and y if they lie on a plane"
            )
    around = np.unique(degrees[:, 0] % 360)
    gaps = np.diff(around, prepend=around[-1] - 360)
    if 360 - np.ptp(degrees[:, 0]) > 0.99 * gaps.max():
        return degrees
    west = around[np.argmax(gaps)]
    return np.column_stack([(degrees[:, 0] % 360 - west) % 360 + west, degrees[:, 1]])


def in_space(degrees: np.ndarray) -> np.ndarray:
    """Points on the unit sphere, whose nearest neighbours are those on the globe."""
    east, north = np.radians(degrees).T
    return np.column_stack([*(np.cos(north) * [np.cos(east), np.sin(east)]), np.sin(north)])


def chord(degrees: float) -> float:
    return 2 * np.sin(np.radians(min(degrees, 180)) / 2)


def ring(degrees: np.ndarray) -> np.ndarray | None:
    """The pairs of adjacent sites on a grid of meridians and parallels, or on any lattice."""
    sites, meridians = np.arange(len(degrees)), np.unique(degrees[:, 0])
    flat = degrees
    if len(meridians) > 2 and 360 - np.ptp(meridians) < 1.01 * np.diff(meridians).min():
        first = np.flatnonzero(degrees[:, 0] == meridians[0])  # it follows the last once more
        sites, flat = (
            np.append(sites, first),
            np.vstack([degrees, np.add(degrees[first], (360, 0))]),
        )
    shrink = np.cos(np.radians(np.median(degrees[:, 1])))
    pairs = lattices.ring(flat * [shrink, 1], turned=False)
    return lattices.ring(in_space(degrees)) if pairs is None else sites[pairs]
