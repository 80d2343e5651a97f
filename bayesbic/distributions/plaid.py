"""A matrix that is a sum of baselines, overlapping layers and noise."""

from typing import Any

import numpy as np
import pytensor.tensor as pt
from pytensor.graph import Variable
from pytensor.tensor.random.op import RandomVariable

from bayesbic.distributions.likelihood import Likelihood
from bayesbic.distributions.noise import contaminated_draw, contaminated_logp


def plaid_mean(
    a: Any, b: Any, on: Any, rho: Any, kappa: Any, mu: Any, alpha: Any, beta: Any
) -> Any:
    """The expected matrix, from arrays or from tensors."""
    rows = on[..., None] * rho
    by_row = (rows * (mu[..., None] + alpha)).mT @ kappa
    return a[..., None] + b[..., None, :] + by_row + rows.mT @ (kappa * beta)


class PlaidRV(RandomVariable):
    name = "plaid"
    signature = "(n),(m),(k),(k,n),(k,m),(k),(k,n),(k,m),(n),(m),(),(n,m)->(n,m)"
    dtype = "floatX"
    _print_name = ("Plaid", "\\operatorname{Plaid}")

    def rng_fn(self, rng: np.random.Generator, *arguments: Any) -> Any:
        *structure, noise, column_noise, outlier_share, _seen, size = arguments
        mean = plaid_mean(*structure)
        shape = mean.shape if size is None else (*size, *mean.shape[-2:])
        share = np.asarray(outlier_share)[..., None, None]
        scale = noise[..., None] * column_noise[..., None, :]
        return mean + scale * contaminated_draw(rng, shape, share)


class Plaid(Likelihood):
    r"""The plaid model's data.

    .. math::

        y_{ij} = a_i + b_j + \sum_k \mathrm{on}_k \rho_{ki} \kappa_{kj}
                 (\mu_k + \alpha_{ki} + \beta_{kj}) + \sigma_i \tau_j \epsilon_{ij}

    The parameters, in order: `a`, `b`, `on`, `rho`, `kappa`, `mu`, `alpha`, `beta`, `noise`,
    `column_noise`, `outlier_share` and `seen`. The log-density is one number a cell.
    """

    rv_op = PlaidRV()

    def support_point(rv: Variable, size: Any, *parameters: Any) -> Variable:
        return plaid_mean(*parameters[:-4]) + pt.zeros_like(rv)

    def logp(value: Variable, *parameters: Any) -> Variable:
        *structure, noise, column_noise, outlier_share, seen = parameters
        residual = value - plaid_mean(*structure)
        scale = noise[..., None] * column_noise[..., None, :]
        cells = contaminated_logp(residual, scale, outlier_share[..., None, None])
        return pt.switch(seen, cells, 0.0)
