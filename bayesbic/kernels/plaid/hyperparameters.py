"""Draws of single numbers: scales by slice sampling, and shares."""

import math

from bayesbic.kernels.cut_gamma import log_mass_below
from bayesbic.kernels.jit import kernel
from bayesbic.kernels.plaid.state import Floats
from bayesbic.kernels.random import Stream, beta, uniform

SPREAD, NOISE_LEVEL, NOISE_DOF = range(3)


@kernel
def _spread_likelihood(spread: float, precision: Floats, score: Floats) -> float:
    """Of normal effects' spread, with the effects integrated out."""
    variance = spread * spread
    total, product = 0.0, 1.0
    for i in range(len(precision)):
        inflation = 1.0 + precision[i] * variance
        total += score[i] * score[i] * variance / inflation
        product *= inflation
        if product > 1e100:  # one logarithm serves many items
            total -= math.log(product)
            product = 1.0
    return 0.5 * (total - math.log(product))


@kernel
def _noise_likelihood(
    level: float, dof: float, counts: Floats, squares: Floats, by_floor: Floats
) -> float:
    """Of the noise's hyperparameters.

    Rows with `counts` and `squares` have their levels integrated out above the lowest floor. The
    rest are held, and enter through their sums `by_floor`.
    """
    total, shape = 0.0, 0.5 * dof
    of_shape = math.lgamma(shape)
    for at in range(len(by_floor)):
        least, held, precisions, logs = by_floor[at]
        rate = shape * (level * level + least)
        constant = shape * math.log(rate) - of_shape - log_mass_below(shape, rate / least)
        total += (held + (at == 0) * len(counts)) * constant + shape * logs - rate * precisions
    least, count, constant = by_floor[0, 0], -1.0, 0.0
    for i in range(len(counts)):
        if counts[i] != count:
            count = counts[i]
            constant = math.lgamma(shape + 0.5 * count)
        rate = shape * (level * level + least) + 0.5 * squares[i]
        total += constant - (shape + 0.5 * count) * math.log(rate)
        total += log_mass_below(shape + 0.5 * count, rate / least)
    return total


@kernel
def _log_density(
    x: float, kind: int, prior: Floats, other: float, first: Floats, second: Floats, third: Floats
) -> float:
    if kind == SPREAD:
        likelihood = _spread_likelihood(math.exp(x), first, second)
    elif kind == NOISE_LEVEL:
        likelihood = _noise_likelihood(math.exp(x), other, first, second, third)
    else:
        likelihood = _noise_likelihood(other, math.exp(x), first, second, third)
    return likelihood - 0.5 * ((x - prior[0]) / prior[1]) ** 2


@kernel
def draw_scale(
    stream: Stream,
    scale: float,
    kind: int,
    prior: Floats,
    width: float,
    other: float,
    first: Floats,
    second: Floats,
    third: Floats,
) -> float:
    """Slice-sample a scale that has a log-normal prior, in a window of `width` on its logarithm.

    The window shrinks but never steps out, which is valid for any width and saves evaluations.
    A spread reads precisions and scores; the noise reads counts, squares and sums by floor.
    """
    if prior[1] == 0.0:
        return scale
    x = math.log(scale)
    height = _log_density(x, kind, prior, other, first, second, third) + math.log(uniform(stream))
    low = x - width * uniform(stream)
    high = low + width
    for _ in range(50):
        proposal = low + (high - low) * uniform(stream)
        if _log_density(proposal, kind, prior, other, first, second, third) > height:
            return math.exp(proposal)
        if proposal < x:
            low = proposal
        else:
            high = proposal
    return scale


@kernel
def draw_share(stream: Stream, share: float, prior: Floats, inside: float, outside: float) -> float:
    """Update a share that has a beta prior cut to an interval."""
    if prior[0] == 0.0:
        return share
    a, b, low, high = prior[0] + inside, prior[1] + outside, prior[2], prior[3]
    for _ in range(8):
        proposal = beta(stream, a, b)
        if low < proposal < high:
            return proposal
    # The interval lies in the tail. Whether we get here does not depend on `share`.
    height = (a - 1.0) * math.log(share) + (b - 1.0) * math.log1p(-share)
    height += math.log(uniform(stream))
    for _ in range(50):
        proposal = low + (high - low) * uniform(stream)
        if (a - 1.0) * math.log(proposal) + (b - 1.0) * math.log1p(-proposal) > height:
            return proposal
        if proposal < share:
            low = proposal
        else:
            high = proposal
    return share
