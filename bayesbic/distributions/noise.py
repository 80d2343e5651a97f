"""Noise that differs between rows and has outliers."""

from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from numpy.typing import NDArray
from pymc.distributions.continuous import PositiveContinuous
from pytensor.graph import Variable
from pytensor.tensor.random.op import RandomVariable
from scipy import special

from bayesbic.kernels.plaid.noise import OUTLIER_DOF, OUTLIER_WIDTH


class FlooredVarianceRV(RandomVariable):
    name = "floored_variance"
    signature = "(),(),()->()"
    dtype = "floatX"
    _print_name = ("FlooredVariance", "\\operatorname{FlooredVariance}")

    def rng_fn(self, rng: np.random.Generator, *arguments: Any) -> Any:
        return _floored_draw(rng, *arguments)


class FlooredVariance(PositiveContinuous):
    """An inverse gamma of shape `alpha` and scale `beta`, cut off below `floor`."""

    rv_op = FlooredVarianceRV()

    @classmethod
    def dist(cls, alpha: Any, beta: Any, floor: Any, **kwargs: Any) -> Variable:
        """Make the variable."""
        return super().dist([pt.as_tensor_variable(p) for p in (alpha, beta, floor)], **kwargs)

    def support_point(rv: Variable, size: Any, shape: Any, scale: Any, floor: Any) -> Variable:
        return (scale / shape + floor) * pt.ones_like(rv)

    def logp(value: Variable, shape: Any, scale: Any, floor: Any) -> Variable:
        return _floored_logp(value, shape, scale, floor)


class NoiseLevelRV(RandomVariable):
    name = "noise_level"
    signature = "(),(),()->()"
    dtype = "floatX"
    _print_name = ("NoiseLevel", "\\operatorname{NoiseLevel}")

    def rng_fn(self, rng: np.random.Generator, *arguments: Any) -> Any:
        *parameters, size = arguments
        return np.sqrt(_floored_draw(rng, *_of_variance(*parameters), size))


class NoiseLevel(PositiveContinuous):
    r"""A standard deviation near `typical` and above `floor`.

    :math:`\nu (s^2 + f^2) / \sigma^2 \sim \chi^2_\nu`, restricted to :math:`\sigma \ge f`. The
    larger `dof` is, the more alike the draws are.
    """

    rv_op = NoiseLevelRV()

    @classmethod
    def dist(cls, typical: Any, dof: Any, floor: Any = 0.0, **kwargs: Any) -> Variable:
        """Make the variable."""
        return super().dist([pt.as_tensor_variable(p) for p in (typical, dof, floor)], **kwargs)

    def support_point(rv: Variable, size: Any, typical: Any, dof: Any, floor: Any) -> Variable:
        return (typical + floor) * pt.ones_like(rv)

    def logp(value: Variable, typical: Any, dof: Any, floor: Any) -> Variable:
        of_variance = _floored_logp(value**2, *_of_variance(typical, dof, floor))
        return pt.switch(value > 0, of_variance + pt.log(2 * value), -np.inf)


def _of_variance(typical: Any, dof: Any, floor: Any) -> tuple[Any, Any, Any]:
    """A `NoiseLevel`'s parameters as those of its square."""
    return dof / 2, dof * (typical**2 + floor**2) / 2, floor**2


def _floored_draw(rng: np.random.Generator, shape: Any, scale: Any, floor: Any, size: Any) -> Any:
    with np.errstate(divide="ignore"):
        mass = special.gammainc(shape, np.divide(scale, floor))
    return scale / special.gammaincinv(shape, rng.uniform(0, mass, size))


def _floored_logp(value: Variable, shape: Any, scale: Any, floor: Any) -> Variable:
    # Past this bound all the mass is in, and a floor of 0 would divide by zero.
    top = scale / pt.maximum(floor, scale / (2 * shape + 100))
    density = pm.logp(pm.InverseGamma.dist(shape, scale), value) - pt.log(pt.gammainc(shape, top))
    return pt.switch(value >= floor, density, -np.inf)


def contaminated_logp(residual: Variable, noise: Variable, outlier_share: Variable) -> Variable:
    """The log-density of normal noise in which some cells come from a wide Student-t instead."""
    ordinary = pm.logp(pm.Normal.dist(0, noise), residual)
    outlying = pm.logp(pm.StudentT.dist(OUTLIER_DOF, 0, sigma=OUTLIER_WIDTH * noise), residual)
    ordinary, outlying = pt.log1p(-outlier_share) + ordinary, pt.log(outlier_share) + outlying
    # Not pt.logaddexp, which calls the C compiler even in a graph that is interpreted.
    larger = pt.maximum(ordinary, outlying)
    return larger + pt.log(pt.exp(ordinary - larger) + pt.exp(outlying - larger))


def contaminated_draw(
    rng: np.random.Generator, shape: tuple[int, ...], outlier_share: Any
) -> NDArray[np.float64]:
    """Draws of that noise at a level of 1."""
    noise = rng.standard_normal(shape)
    outlying = rng.random(shape, np.float32) < outlier_share
    noise[outlying] = OUTLIER_WIDTH * rng.standard_t(OUTLIER_DOF, outlying.sum())
    return noise
