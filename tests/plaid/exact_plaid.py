"""The posterior of a tiny plaid model by enumeration. It shares no code with the package."""

import itertools

import arviz as az
import numpy as np
from scipy import special, stats

Y = np.array([[2.4, 1.9, 0.1], [1.5, np.nan, -0.6], [-0.3, 0.4, 0.2]])
NOISE = np.array([0.7, 0.9, 0.6])
COLUMN_NOISE = np.array([1.3, 0.7, 1.0])
SPREADS = {"a_spread": 0.4, "b_spread": 0.3, "alpha_spread": 0.5, "beta_spread": 0.35}


def fixed_priors(pm):
    """Everything held but the switches, the memberships, their shares and the effects."""
    return {
        "noise": NOISE,
        "column_noise": COLUMN_NOISE,
        "outlier_share": 0.0,
        "on": pm.Bernoulli.dist(0.6),
        "a": pm.Normal.dist(0.1, SPREADS["a_spread"]),
        "b": pm.Normal.dist(0, SPREADS["b_spread"]),
        "alpha_spread": SPREADS["alpha_spread"],
        "beta_spread": SPREADS["beta_spread"],
    }


def log_likelihood(rows, columns, mu_grid, mu_log_weights, y=Y):
    """Of layers x items memberships; one layer's mean is summed over a grid, others are N(0, 1)."""
    n, m = y.shape
    same_row, same_column = np.kron(np.eye(n), np.ones((m, m))), np.kron(np.ones((n, n)), np.eye(m))
    covariance = np.diag(np.outer(NOISE[:n], COLUMN_NOISE[:m]).ravel() ** 2)
    covariance += SPREADS["a_spread"] ** 2 * same_row + SPREADS["b_spread"] ** 2 * same_column
    within = SPREADS["alpha_spread"] ** 2 * same_row + SPREADS["beta_spread"] ** 2 * same_column
    cells = [np.outer(r, c).ravel() for r, c in zip(rows, columns, strict=True)]
    for layer, inside in enumerate(cells):
        covariance += np.outer(inside, inside) * (within + (layer > 0))
    seen = ~np.isnan(y.ravel())
    residuals = (y.ravel() - 0.1 - np.outer(mu_grid, cells[0]))[:, seen]
    density = stats.multivariate_normal(cov=covariance[np.ix_(seen, seen)]).logpdf(residuals)
    return special.logsumexp(density + mu_log_weights)


def grid_prior(log_density):
    grid = np.linspace(-9, 9, 241)
    return grid, special.log_softmax(log_density(grid))


def half_share_prior(members):
    """Of one layer's memberships, when their share is uniform on (0, 1/2)."""
    a, b = members.sum() + 1, (1 - members).sum() + 1
    return np.log(2 * special.betainc(a, b, 0.5)) + special.betaln(a, b)


def one_layer(mu_log_density, row_prior=half_share_prior, column_prior=half_share_prior):
    """The chance that the layer is on and that each row and each column is in it."""
    states = np.array(list(itertools.product([0, 1], repeat=7)))
    mu = grid_prior(mu_log_density)
    log_posterior = [
        np.log(0.6 if on else 0.4)
        + row_prior(rows)
        + column_prior(columns)
        + log_likelihood([on * rows], [columns], *mu)
        for on, rows, columns in ((s[0], s[1:4], s[4:]) for s in states)
    ]
    return special.softmax(log_posterior) @ np.c_[states[:, :1], states[:, :1] * states[:, 1:]]


def indicators(draws):
    """The same quantities in draws of one layer, as chain x draw x 7."""
    on, rho, kappa = (draws[name].isel(layer=0).to_numpy() for name in ("on", "rho", "kappa"))
    return np.concatenate([on[..., None], on[..., None] * rho, on[..., None] * kappa], axis=-1)


def assert_matches(draws, exact, largest_error=0.012):
    """Within Monte Carlo error, itself capped so that poor mixing cannot widen it."""
    draws = draws.astype(float)
    mcse = az.mcse(draws, chain_axis=0, draw_axis=1)
    assert mcse.max() < largest_error
    np.testing.assert_array_less(np.abs(draws.mean(axis=(0, 1)) - exact), 4 * mcse + 1e-3)
