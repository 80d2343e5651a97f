"""Student-t noise with a scale for each row and each column, as a scale mixture of normals."""

import math

import numpy as np
from numpy.typing import NDArray

from bayesbic.kernels.cut_gamma import gamma_below
from bayesbic.kernels.fabia.quadratic import Floats
from bayesbic.kernels.jit import kernel
from bayesbic.kernels.random import Stream, gamma, uniform

type Mask = NDArray[np.bool_]


@kernel
def tail_penalty(residual: Floats, variance: Floats, factors: Floats, nu: float) -> float:
    """Sum log(1 + r² / (ν σ² τ²)) over the cells, with `factors` for 1 / τ². Gaps must be zero."""
    total = 0.0
    for i in range(len(residual)):
        row, shrink = residual[i], 1.0 / (nu * variance[i])
        for start in range(0, len(row), 32):
            block, of_block, product = row[start : start + 32], factors[start : start + 32], 1.0
            for j in range(len(block)):
                product *= 1.0 + block[j] * block[j] * of_block[j] * shrink
            if product < 1e300:
                total += math.log(product)
            else:
                for j in range(len(block)):
                    total += math.log1p(block[j] * block[j] * of_block[j] * shrink)
    return total


@kernel
def normals_to_gammas(stream: Stream, shape: float, values: Floats) -> None:
    """Turn standard normals into gammas of unit rate, in place, by Marsaglia and Tsang's test.

    Their acceptance exponent is a logarithm's remainder after three terms, so the fourth term
    bounds it, and nearly every draw is settled with no logarithm.
    """
    d = shape - 1.0 / 3.0
    c = 1.0 / math.sqrt(9.0 * d)
    for j in range(len(values)):
        t, u = c * values[j], uniform(stream)
        accepted = shape >= 1.0 and t > -1.0
        if accepted and (1.0 - u) * min(1.0 + t, 1.0) < 0.75 * d * (t * t) * (t * t):
            accepted = math.log(u) < 3.0 * d * (math.log1p(t) - t + t * t / 2.0 - t * t * t / 3.0)
        values[j] = d * (1.0 + t) ** 3 if accepted else gamma(stream, shape)


@kernel
def draw_precisions(
    stream: Stream,
    data: Floats,
    residual: Floats,
    seen: Mask,
    nu: float,
    prior: Floats,
    variance: Floats,
    factors: Floats,
    precision: Floats,
    weighted: Floats,
) -> None:
    """Draw the cells' weights, then each row's variance; write the precisions and their data.

    ``precision`` arrives full of standard normals, which NumPy draws faster than a loop can.
    ``prior`` holds each variance's inverse-gamma shape, scale and floor; NaN leaves it as it is.
    ``factors`` are the columns' relative precisions.
    """
    half = 0.5 * (nu + 1.0)
    for i in range(len(residual)):
        row, errors, is_seen = precision[i], residual[i], seen[i]
        shrink, squares, count = 1.0 / variance[i], 0.0, 0
        if nu < math.inf:
            normals_to_gammas(stream, half, row)
        for j in range(len(row)):
            square = errors[j] * errors[j] * factors[j]
            weight = 2.0 * row[j] / (nu + square * shrink) if nu < math.inf else 1.0
            row[j] = weight * is_seen[j]
            squares += row[j] * square
            count += is_seen[j]
        if not math.isnan(prior[0, i]):
            rate = prior[1, i] + 0.5 * squares
            variance[i] = rate / gamma_below(stream, prior[0, i] + 0.5 * count, rate / prior[2, i])
        shrink = 1.0 / variance[i]
        for j in range(len(row)):
            row[j] *= shrink * factors[j]
            weighted[i, j] = row[j] * data[i, j]
