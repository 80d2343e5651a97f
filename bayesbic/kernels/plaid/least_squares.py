"""The noise's part in the least-squares search: expected weights in place of drawn ones."""

import math

import numpy as np

from bayesbic.kernels.jit import kernel
from bayesbic.kernels.plaid.noise import OUTLIER_DOF, OUTLIER_WIDTH, outlier_ratio
from bayesbic.kernels.plaid.state import Noise, Side

_ORDINARY = 3.0**2  # a squared residual below this keeps its full weight
_POOLING = 10.0  # the cells' worth of weight that the typical noise level has in each row's


@kernel
def reweight(rows: Side, columns: Side, noise: Noise, learn_share: bool) -> None:
    """Play down outliers, and estimate each row's noise level."""
    odds = noise.outlier_share[0] / (1.0 - noise.outlier_share[0])
    outliers = cells = log_variance = 0.0
    for i in range(len(rows.baseline)):
        excess, weights, total = columns.excess[i], columns.weight[i], 0.0
        for j in range(len(excess)):
            if weights[j] > 0.0:
                square = (excess[j] - rows.baseline[i] - columns.baseline[j]) ** 2
                square *= columns.precision[j]
                standard, weight = square * rows.precision[i], 1.0
                if standard > _ORDINARY and odds > 0.0:
                    ordinary = 1.0 / (1.0 + odds * outlier_ratio(standard))
                    wide = (OUTLIER_DOF + 1.0) / (OUTLIER_DOF * OUTLIER_WIDTH**2 + standard)
                    weight = max(ordinary + (1.0 - ordinary) * wide, 1e-36)
                    outliers += 1.0 - ordinary
                if weight != weights[j]:
                    weights[j] = rows.weight[j, i] = np.float32(weight)
                total += weight * square
        noise.squares[i] = total
        cells += noise.counts[i]
        log_variance += noise.counts[i] * math.log(
            max(total / max(noise.counts[i], 1.0), noise.least_variance[i])
        )
    if learn_share:
        noise.outlier_share[0] = (outliers + 1.0) / (cells + 50.0)
    if noise.rows_free[0]:
        pooled = _POOLING * math.exp(log_variance / cells)
        for i in range(len(rows.baseline)):
            variance = (noise.squares[i] + pooled) / (noise.counts[i] + _POOLING)
            rows.precision[i] = 1.0 / max(variance, noise.least_variance[i])
