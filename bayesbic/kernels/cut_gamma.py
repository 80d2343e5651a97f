"""A gamma distribution of unit rate that is cut off above, as a precision is by a noise floor."""

import math

from bayesbic.kernels.jit import inlined, kernel
from bayesbic.kernels.random import Stream, gamma, uniform


@inlined
def log_mass_below(shape: float, top: float) -> float:
    """The log of the regularised lower incomplete gamma function."""
    if top > 2.0 * shape + 40.0 or top > shape + 7.0 * math.sqrt(shape) + 25.0:
        return 0.0  # under 1e-11 lies above
    return _log_series(shape, top)


@kernel
def _log_series(shape: float, top: float) -> float:
    term = total = 1.0
    place = shape
    while term > 1e-12 * total:
        place += 1.0
        term *= top / place
        total += term
    return shape * math.log(top) - top - math.lgamma(shape + 1.0) + math.log(total)


@kernel
def gamma_below(stream: Stream, shape: float, top: float) -> float:
    """Draw by rejection: from the whole distribution or, in its tail, from a tangent at `top`."""
    if shape <= 1.0 or not top < shape - 1.0 - 0.5 * math.sqrt(shape):
        while True:
            if top < 1.0:  # near zero the density is a power
                x = top * uniform(stream) ** (1.0 / shape)
                if uniform(stream) < math.exp(-x):
                    return x
            else:
                x = gamma(stream, shape)
                if not x > top:
                    return x
    slope = (shape - 1.0) / top - 1.0
    while True:
        drop = -math.log(uniform(stream)) / (slope * top)  # as a share of `top`
        if drop < 1.0 and math.log(uniform(stream)) < (shape - 1.0) * (math.log1p(-drop) + drop):
            return top * (1.0 - drop)
