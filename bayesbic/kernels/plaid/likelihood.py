"""The likelihood with the outliers summed out, where the updates condition on their weights."""

import math

import numpy as np

from bayesbic.kernels.jit import kernel
from bayesbic.kernels.plaid.noise import OUTLIER_DOF, OUTLIER_WIDTH, outlier_ratio
from bayesbic.kernels.plaid.state import Layers, Noise, Side


@kernel
def _log_density(square: float, odds: float) -> float:
    """Of a cell at a squared standardised residual, up to a constant."""
    if square < 1000.0 or odds == 0.0:
        return math.log1p(odds * outlier_ratio(min(square, 1000.0))) - 0.5 * square
    tail = math.log1p(square / (OUTLIER_DOF * OUTLIER_WIDTH**2))  # the ordinary density is 0 here
    return math.log(odds * outlier_ratio(0.0)) - 0.5 * (OUTLIER_DOF + 1) * tail


@kernel
def log_likelihood(rows: Side, columns: Side, noise: Noise) -> float:
    """Of the seen cells."""
    share, total = noise.outlier_share[0], 0.0
    odds = share / (1.0 - share)
    of_columns = 0.5 * np.log(columns.precision)
    for i in range(len(rows.baseline)):
        constant = math.log1p(-share) + 0.5 * math.log(rows.precision[i] / (2 * math.pi))
        total += noise.counts[i] * constant
        for j in range(len(columns.baseline)):
            if columns.weight[i, j] > 0.0:
                residual = columns.excess[i, j] - rows.baseline[i] - columns.baseline[j]
                square = residual * residual * rows.precision[i] * columns.precision[j]
                total += of_columns[j] + _log_density(square, odds)
    return total


@kernel
def robust_fraction(rows: Side, columns: Side, layers: Layers, noise: Noise, k: int) -> float:
    """How much of a layer's gain is left when its cells may be called outliers instead."""
    odds = noise.outlier_share[0] / (1.0 - noise.outlier_share[0])
    robust = weighted = 0.0
    inside = np.flatnonzero(columns.member[k])
    for i in np.flatnonzero(rows.member[k]):
        for j in inside:
            if columns.weight[i, j] > 0.0:
                residual = columns.excess[i, j] - rows.baseline[i] - columns.baseline[j]
                height = layers.mu[k] + rows.effect[k, i] + columns.effect[k, j]
                precision = rows.precision[i] * columns.precision[j]
                near, far = residual**2 * precision, (residual + height) ** 2 * precision
                robust += _log_density(near, odds) - _log_density(far, odds)
                weighted += 0.5 * columns.weight[i, j] * (far - near)
    return min(max(robust / weighted, 0.0), 1.0) if weighted > 0.0 else 1.0
