"""The distributions of sparse factor models."""

from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from numpy.typing import NDArray
from pymc.distributions.dist_math import check_parameters
from pymc.distributions.distribution import Continuous
from pytensor.graph import Variable
from pytensor.tensor.random.op import RandomVariable

from bayesbic.distributions.likelihood import Likelihood
from bayesbic.kernels.fabia.slab import SLAB_CENTRE

_SLAB_SPREAD = float(np.sqrt(1 - SLAB_CENTRE**2))


class SpikeSlabRV(RandomVariable):
    name = "spike_slab"
    signature = "(n),(),(),()->(n)"
    dtype = "floatX"
    _print_name = ("SpikeSlab", "\\operatorname{SpikeSlab}")

    @classmethod
    def rng_fn(
        cls,
        rng: np.random.Generator,
        member: NDArray[Any],
        strength: NDArray[Any],
        spike: NDArray[Any],
        positive: NDArray[Any],
        size: Any,
    ) -> NDArray[np.float64]:
        strength, spike, positive = (np.expand_dims(p, -1) for p in (strength, spike, positive))
        shape = np.broadcast(member, strength, spike, positive).shape
        shape = shape if size is None else (*size, shape[-1])
        centre = np.where(rng.random(shape) < positive, SLAB_CENTRE, -SLAB_CENTRE)
        noise = rng.standard_normal(shape)
        return strength * np.where(member, centre + _SLAB_SPREAD * noise, spike * noise)


class SpikeSlab(Continuous):
    """A factor's values: near zero, or for members well away from it on either side.

    Parameters
    ----------
    member : tensor
        0 or 1 for each item, along the last axis.
    strength : tensor
        The root mean square of a member's value. The slab is a normal at ±0.9 of it.
    spike : tensor
        The standard deviation of the other values, as a share of `strength`.
    positive : tensor
        The chance that a member's slab is the positive one.
    """

    rv_op = SpikeSlabRV()

    @classmethod
    def dist(cls, member: Any, strength: Any, spike: Any, positive: Any, **kwargs: Any) -> Variable:
        """Make the variable."""
        parameters = member, strength, spike, positive
        return super().dist([pt.as_tensor_variable(p) for p in parameters], **kwargs)

    def support_point(rv: Variable, size: Any, *parameters: Any) -> Variable:
        return pt.zeros_like(rv)

    def logp(value: Variable, member: Any, strength: Any, spike: Any, positive: Any) -> Variable:
        size, up = strength[..., None], positive[..., None]
        slab = pm.Normal.dist(SLAB_CENTRE * size, _SLAB_SPREAD * size)
        either = pt.logaddexp(
            pt.log(up) + pm.logp(slab, value), pt.log1p(-up) + pm.logp(slab, -value)
        )
        near_zero = pm.logp(pm.Normal.dist(0, spike[..., None] * size), value)
        density = pt.switch(member, either, near_zero).sum(-1)
        return check_parameters(density, positive >= 0, positive <= 1, msg="0 <= positive <= 1")


def _location(
    loadings: Any,
    scores: Any,
    on: Any,
    unit: Any,
    row_baseline: Any,
    column_baseline: Any,
    slopes: Any,
    covariates: Any,
) -> Any:
    """The cells' means, from arrays or from tensors."""
    factors = (loadings * on[..., None]).mT @ scores
    baselines = row_baseline[..., None] + column_baseline[..., None, :]
    return baselines + slopes.mT @ covariates + unit[..., None] * factors


class FactorisedRV(RandomVariable):
    name = "factorised"
    signature = "(k,n),(k,m),(k),(n),(n),(m),(q,n),(q,m),(n),(m),(),(n,m)->(n,m)"
    dtype = "floatX"
    _print_name = ("Factorised", "\\operatorname{Factorised}")

    def rng_fn(self, rng: np.random.Generator, *parameters: Any) -> NDArray[np.float64]:
        *parts, variance, column_noise, nu, _, size = parameters
        location = _location(*parts)
        scale = np.sqrt(variance)[..., None] * column_noise[..., None, :]
        nu = np.asarray(nu)[..., None, None]
        shape = np.broadcast(location, scale, nu).shape
        shape = shape if size is None else (*size, *shape[-2:])
        if np.isinf(nu).all():
            return location + scale * rng.standard_normal(shape)
        return location + scale * rng.standard_t(nu, shape)


class Factorised(Likelihood):
    """Baselines, covariates and a product of factors, under Student-t noise.

    Its parameters, in order: `loadings` (layer, row), `scores` (layer, column), `on` (layer),
    `unit` (row), `row_baseline`, `column_baseline`, `slopes` (covariate, row), `covariates`
    (covariate, column), `variance` (row), `column_noise`, `nu` and `seen`. A row's loadings are
    in multiples of its `unit`. An infinite `nu` makes the noise normal.
    """

    rv_op = FactorisedRV()

    def support_point(rv: Variable, size: Any, *parameters: Any) -> Variable:
        return pt.zeros_like(rv) + _location(*parameters[:-4])

    def logp(value: Variable, *parameters: Any) -> Variable:
        *parts, variance, column_noise, nu, seen = parameters
        location, nu = _location(*parts), nu[..., None, None]
        scale = pt.sqrt(variance)[..., None] * column_noise[..., None, :]
        # Even the branch not taken must stay finite, or gradients would be NaN.
        heavy = pm.StudentT.dist(pt.switch(pt.isinf(nu), 1.0, nu), mu=location, sigma=scale)
        normal = pm.logp(pm.Normal.dist(location, scale), value)
        return pt.switch(seen, pt.switch(pt.isinf(nu), normal, pm.logp(heavy, value)), 0.0)
