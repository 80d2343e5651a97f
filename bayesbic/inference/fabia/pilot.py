"""A robust low-rank fit, which sets each row's unit and gives every method its start."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from bayesbic.inference.scales import medians
from bayesbic.inference.spectrum import count_above_noise, principal_directions
from bayesbic.kernels.fabia.quadratic import Floats

CLIP = 4.0  # residuals beyond this many standard deviations count as that many
MOST_ROUNDS = 8
MOST_COMPONENTS = 40  # unless the model has more factors


@dataclass(frozen=True)
class Pilot:
    """What is left of a matrix without its baselines, outliers and gaps."""

    unit: Floats  # each row's noise level, in the data's units
    filled: Floats  # the data, with outliers pulled in and gaps filled
    column_noise: Floats
    cleaned: Floats  # in units of each cell's noise, less baselines and covariates
    directions: Floats  # column by component: those above the noise, strongest first


def run_pilot(
    values: Floats, seen: NDArray[np.bool_], design: Floats, k: int, column_noise: Floats
) -> Pilot:
    """Alternate a truncated SVD with clipping its residuals and rescaling the rows.

    ``design`` holds the known column patterns (the constant and any covariates), one a row.
    """
    n, m = values.shape
    counts = seen.sum(axis=1)
    origin = row_medians(values, seen)[:, None]
    centred = np.where(seen, values - origin, 0.0) / column_noise
    unit = _spreads(centred, seen)
    spread, varies = unit, centred.any(axis=1)
    known = np.linalg.qr((design / column_noise).T)[0]
    fitted = np.zeros((n, m))
    free = max(n - 1, 1), max(m - len(design), 1)
    coverage = seen[seen.any(axis=1)].mean()  # the variance of unit noise, with zeros in its gaps
    most = min(min(n, m) // 3, max(k, MOST_COMPONENTS))
    rank = -1
    for _ in range(MOST_ROUNDS):
        scaled = (centred - fitted) / unit[:, None]
        np.clip(scaled, -CLIP, CLIP, out=scaled)
        scaled *= seen
        scaled += fitted / unit[:, None]
        level = 1 / unit / np.linalg.norm(1 / unit)
        cleaned = scaled - (scaled @ known) @ known.T
        cleaned -= np.outer(level, level @ cleaned)
        energies, directions = principal_directions(cleaned)
        previous, rank = (
            rank,
            min(count_above_noise(energies, *free, coverage), most),
        )
        weights = cleaned @ directions[:, :rank]
        residual = cleaned - weights @ directions[:, :rank].T
        fitted = (scaled - residual) * unit[:, None]
        # As if each row were left out of the fit, or a noisy row would pass for a component.
        leverage = (weights**2 @ (1 / energies[:rank]) + level**2).clip(max=0.8)
        freedom = np.maximum(counts - rank - len(design), 0) * (1 - leverage) ** 2
        freedom /= 1 - leverage.mean()
        squares = np.einsum("ij,ij,ij->i", residual, residual, seen)
        # Two imagined cells at the old level steady a row with little to go on.
        change = np.sqrt((squares + 2) / (freedom + 2))
        # Near-duplicate rows explain each other, and would shrink their own units without end.
        floor = spread * max(0.5 * np.median(unit * change / spread), 0.01)
        change = np.where(varies, np.maximum(change, floor / unit), 1.0)
        used, unit = unit, unit * change
        if rank == previous and np.abs(np.log(change)).mean() < 0.02:
            break
    filled = scaled * used[:, None] * column_noise + origin
    return Pilot(unit, filled, column_noise, cleaned / change[:, None], directions[:, :rank])


def _spreads(centred: Floats, seen: NDArray[np.bool_]) -> Floats:
    """A robust standard deviation for each row, never zero."""
    distance = np.abs(centred)
    spread = 1.4826 * row_medians(distance, seen)
    # Ties can empty the median; a constant row has no spread at all and borrows one.
    spread = np.where(spread > 0, spread, distance.sum(axis=1) / np.maximum(seen.sum(axis=1), 1))
    return np.where(spread > 0, spread, np.median(spread[spread > 0]) if spread.any() else 1)


def row_medians(values: Floats, seen: NDArray[np.bool_]) -> Floats:
    """The median of each row's seen cells. An empty row takes the other rows' median."""
    middle, filled = medians(np.where(seen, values, np.nan), 1), seen.any(axis=1)
    return np.where(filled, middle, np.median(middle[filled]))
