"""The plaid model."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt

import bayesbic.inference.plaid.sampler  # noqa: F401  (so that pm.sample finds the step)
from bayesbic.distributions.height import Height
from bayesbic.distributions.membership import Membership
from bayesbic.distributions.noise import NoiseLevel
from bayesbic.distributions.plaid import Plaid
from bayesbic.errors import InputError
from bayesbic.inference.noise_floors import noise_floors
from bayesbic.inference.scales import measure
from bayesbic.models.matrices import Matrix, as_matrix, column_levels, layer_count
from bayesbic.models.members import members, side_graph
from bayesbic.models.priors import Priors
from bayesbic.results.recipe import attach_recipe

DEFAULT_LAYERS = 10
# Whether a layer's rows, and its columns, have effects of their own.
FORMS = {
    "additive": (True, True),
    "constant": (False, False),
    "constant-rows": (True, False),
    "constant-columns": (False, True),
}


def plaid(
    data: Any,
    k: int | None = None,
    layer: str = "additive",
    *,
    row_graph: Any = None,
    column_graph: Any = None,
    as_is: bool = False,
    keep_copies: bool = False,
    priors: Mapping[str, Any] | None = None,
) -> pm.Model:
    r"""Build a plaid model: overlapping layers on top of row and column baselines.

    .. math::

        y_{ij} = a_i + b_j + \sum_k \mathrm{on}_k \rho_{ki} \kappa_{kj}
                 (\mu_k + \alpha_{ki} + \beta_{kj}) + \sigma_i \tau_j \epsilon_{ij}

    Parameters
    ----------
    data : table
        Features in rows and samples in columns, with NaN in gaps. Its ids become coordinates.
    k : int, optional
        The most layers that may be found, 10 by default. The data decide how many are on.
    layer : {"additive", "constant", "constant-rows", "constant-columns"}
        Which of :math:`\alpha` and :math:`\beta` a layer has.
    row_graph, column_graph : graph, optional
        Neighbours among the rows (a gene network) or the columns (spots in a tissue). Each layer
        learns how strongly its members cluster on the graph.
    as_is : bool
        Fit what would be refused: a column that looks like no sample, or a value like a gap's code.
    keep_copies : bool
        Fit the rows and columns that repeat others too. By default they follow their originals.
    priors : mapping, optional
        Replacements by variable name, such as ``{"mu": pm.Laplace.dist(0, 2)}``. A number fixes
        the variable. The defaults scale with the data.

    Returns
    -------
    pymc.Model

    Notes
    -----
    Layers are exchangeable, so draws from `pm.sample` must be aligned before they are averaged;
    `bayesbic.fit` does that. With free baselines a layer and its complement fit equally well, so
    a layer's expected share of the rows, and of the columns, is at most a half.

    References
    ----------
    Lazzeroni and Owen (2002), Statistica Sinica 12.
    """
    matrix, prior = as_matrix(data, as_is, keep_copies), Priors(priors)
    graphs = {
        "row_graph": side_graph(row_graph, matrix.table.index, "row"),
        "column_graph": side_graph(column_graph, matrix.table.columns, "column"),
    }
    with pm.Model(coords=matrix.coords(layer_count(k, DEFAULT_LAYERS)), model=None) as model:
        rho = members(prior, "rho", "row", graphs["row_graph"], matrix.notes)
        kappa = members(prior, "kappa", "column", graphs["column_graph"], matrix.notes)
        observe_layers(prior, matrix, layer, switches(prior), rho, kappa)
    options = {"k": k, "layer": layer, **graphs, "priors": prior.finish()}
    attach_recipe(model, "plaid", matrix.table, options | matrix.options, notes=matrix.notes)
    return model


def switches(prior: Priors) -> Any:
    """Which layers are on."""
    return prior("on", Membership, 0.2, len(pm.modelcontext(None).coords["layer"]), dims="layer")


def observe_layers(
    prior: Priors, matrix: Matrix, layer: str, on: Any, rho: Any, kappa: Any
) -> None:
    """Add all of a plaid model but its switches and memberships."""
    form = str(layer).lower().replace("_", "-").replace(" ", "-")
    if form not in FORMS:
        raise InputError(f"unknown layer form {layer!r}; choose from {', '.join(FORMS)}")
    scales = measure(matrix.informative)
    n_layers = len(pm.modelcontext(None).coords["layer"])

    def near(name: str, typical: float, width: float, **keywords: Any) -> Any:
        return prior(name, pm.LogNormal, np.log(typical), width, **keywords)

    def baseline(name: str, side: str, medians: np.ndarray) -> Any:
        typical = max(medians.std(), 0.1 * scales.noise)
        spread = near(f"{name}_spread", typical, 1.5, only_for=name)
        return prior(name, pm.Normal, medians.mean(), spread, dims=side)

    def effect(name: str, side: str, wanted: bool) -> Any:
        if not wanted:
            return pt.zeros((n_layers, len(pm.modelcontext(None).coords[side])))
        spread = near(f"{name}_spread", 0.3 * scales.signal, 1.0, dims="layer", only_for=name)
        return prior(name, pm.Normal, 0.0, spread[:, None], dims=("layer", side))

    a = baseline("a", "row", scales.rows[matrix.seen.any(axis=1)])
    b = baseline("b", "column", scales.columns[matrix.seen.any(axis=0)])
    mu = prior("mu", Height, 1.5 * scales.signal, dims="layer")
    alpha = effect("alpha", "row", FORMS[form][0])
    beta = effect("beta", "column", FORMS[form][1])
    typical_noise = near("typical_noise", scales.noise, 1.0, only_for="noise")
    # Below about 2 degrees of freedom, some row's noise would be millions of times the rest's.
    noise_dof = near("noise_dof", 50.0, 0.9, only_for="noise")
    floors = np.maximum(noise_floors(matrix.informative), scales.least_noise)
    floor = prior.fixed("noise_floor", floors, "row")
    noise = prior("noise", NoiseLevel, typical_noise, noise_dof, floor, dims="row")
    outlier_share = prior("outlier_share", pm.Beta, 1.0, 50.0)
    structure = a, b, on, rho, kappa, mu, alpha, beta
    dims = ("row", "column")
    column_noise = prior.fixed("column_noise", column_levels(prior, matrix), "column")
    of_noise = noise, column_noise, outlier_share
    Plaid("y", *structure, *of_noise, matrix.seen, observed=matrix.filled, dims=dims)
