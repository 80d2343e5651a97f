"""Update the outliers and the rows' noise levels."""

import math

import numpy as np

from bayesbic.kernels.cut_gamma import gamma_below
from bayesbic.kernels.jit import kernel
from bayesbic.kernels.plaid.hyperparameters import NOISE_DOF, NOISE_LEVEL, draw_scale, draw_share
from bayesbic.kernels.plaid.state import Floats, Noise, Side
from bayesbic.kernels.random import Stream, gamma, uniform

OUTLIER_DOF = 3.0
OUTLIER_WIDTH = 3.0  # in noise levels
OUTLIER_VARIANCE = OUTLIER_WIDTH**2 * OUTLIER_DOF / (OUTLIER_DOF - 2)

_PEAK_RATIO = math.exp(math.lgamma((OUTLIER_DOF + 1) / 2) - math.lgamma(OUTLIER_DOF / 2)) / (
    OUTLIER_WIDTH * math.sqrt(OUTLIER_DOF / 2)
)
_NEAR = 2.5**2  # most squared residuals lie below this, and share one bound on their odds


@kernel
def outlier_ratio(square: float) -> float:
    """The outliers' density over the ordinary one, at a squared standardised residual."""
    tail = 1.0 + square / (OUTLIER_DOF * OUTLIER_WIDTH**2)
    return _PEAK_RATIO * math.exp(0.5 * square - 0.5 * (OUTLIER_DOF + 1) * math.log(tail))


@kernel
def _cells_to_skip(stream: Stream, log_miss: float) -> int:
    return int(min(math.log(uniform(stream)) / log_miss, 1e15))


@kernel
def update_outliers(rows: Side, columns: Side, noise: Noise, stream: Stream) -> None:
    """Draw each cell's weight and the outliers' share, and sum each row's squared residuals.

    A cell near its mean is looked at only as often as a bound on its odds requires.
    """
    odds = noise.outlier_share[0] / (1.0 - noise.outlier_share[0])
    bound = 1.0 - 1.0 / (1.0 + odds * outlier_ratio(_NEAR))
    log_miss = min(math.log1p(-bound), -1e-300)
    skip = _cells_to_skip(stream, log_miss)
    outliers, cells = 0.0, 0.0
    baselines, factors = columns.baseline, columns.precision
    for i in range(len(rows.baseline)):
        excess, weights = columns.excess[i], columns.weight[i]
        baseline, precision, total = rows.baseline[i], rows.precision[i], 0.0
        for j in range(len(baselines)):
            residual = excess[j] - baseline - baselines[j]
            square = residual * residual * precision * factors[j]
            skip -= 1
            if skip >= 0 and square < _NEAR and weights[j] == 1.0:
                total += square
                continue
            looked_at = skip < 0
            if looked_at:
                skip = _cells_to_skip(stream, log_miss)
            if weights[j] == 0.0:
                continue
            weight = 1.0
            if odds > 0.0 and (looked_at or square >= _NEAR):
                chance = 1.0 - 1.0 / (1.0 + odds * outlier_ratio(square))
                if uniform(stream) * (bound if square < _NEAR else 1.0) < chance:
                    rate = 0.5 * (OUTLIER_DOF * OUTLIER_WIDTH**2 + square)
                    weight = max(gamma(stream, 0.5 * (OUTLIER_DOF + 1)) / rate, 1e-36)
                    outliers += 1.0
            if weight != weights[j]:
                weights[j] = rows.weight[j, i] = np.float32(weight)
            total += weight * square
        noise.squares[i] = total / precision
        cells += noise.counts[i]
    noise.outlier_share[0] = draw_share(
        stream, noise.outlier_share[0], noise.outlier_prior, outliers, cells - outliers
    )


@kernel
def _sums_by_floor(rows: Side, noise: Noise) -> Floats:
    """For each floor: its square; the rows held at their levels, their precisions and the logs."""
    sums, last = np.zeros((len(noise.by_floor), 4)), 0
    sums[0, 0] = noise.least_variance[noise.by_floor[0]]
    for i in noise.by_floor[noise.n_integrated[0] :]:
        if noise.least_variance[i] != sums[last, 0]:
            last += 1
            sums[last, 0] = noise.least_variance[i]
        sums[last, 1] += 1.0
        sums[last, 2] += rows.precision[i]
        sums[last, 3] += math.log(rows.precision[i])
    return sums[: last + 1]


@kernel
def update_noise_levels(rows: Side, noise: Noise, stream: Stream) -> None:
    """Draw the hyperparameters, and then the rows' levels.

    Levels are integrated out of the first draw, except near a floor, where that costs too much.
    """
    if not noise.rows_free[0]:
        return
    level, counts, squares, n = noise.level, noise.counts, noise.squares, len(noise.counts)
    # Windows of a few posterior widths, which shrink as the rows grow in number.
    width = 8.0 * math.sqrt((1.0 / level[1] + n / counts.sum()) / n)
    integrated = noise.by_floor[: noise.n_integrated[0]]
    rest = counts[integrated], squares[integrated], _sums_by_floor(rows, noise)
    level[0] = draw_scale(
        stream, level[0], NOISE_LEVEL, noise.level_prior[0], width, level[1], *rest
    )
    width = max(1.5, 8.0 / math.sqrt(n))
    level[1] = draw_scale(stream, level[1], NOISE_DOF, noise.level_prior[1], width, level[0], *rest)
    for i in range(n):
        least = noise.least_variance[i]
        rate = 0.5 * (level[1] * (level[0] ** 2 + least) + squares[i])
        precision = gamma_below(stream, 0.5 * (level[1] + counts[i]), rate / least) / rate
        rows.precision[i] = max(precision, 1e-32 / least)
