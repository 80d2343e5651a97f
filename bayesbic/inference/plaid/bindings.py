"""Tie the variables of a plaid graph to the kernels' arrays."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pymc as pm
from scipy.special import logit

from bayesbic.distributions.graph_membership import GraphMembership
from bayesbic.distributions.height import Height
from bayesbic.distributions.membership import Membership
from bayesbic.distributions.noise import NoiseLevel
from bayesbic.distributions.overlap import Repelling
from bayesbic.inference.graph_members import GraphMembers
from bayesbic.inference.plaid.overlap import OverlapTerms
from bayesbic.inference.plaid.state import PlaidState
from bayesbic.inference.wiring import Term, Values
from bayesbic.kernels.plaid.state import Floats, Side

type Own = Callable[..., bool]
"""`Sampler.own`, or a stand-in with its signature."""


class Scale:
    """A positive hyperparameter, which the kernels update if its prior is log-normal."""

    def __init__(self, own: Own, term: Term, reader: Term, shape: tuple[int, ...]) -> None:
        self.term = term
        self.owned = _has_shape(term, shape) and own(term, pm.LogNormal, reader)

    def write(self, values: Values, value: Floats, prior: Floats, restart: bool) -> None:
        """Set the kernels' arrays. On a `restart`, an owned value goes to its prior's median."""
        if self.owned:
            prior[..., 0], prior[..., 1] = (p(values) for p in self.term.parameters)
        else:
            prior[:] = 0.0
        value[:] = np.exp(prior[..., 0]) if self.owned and restart else self.term(values).ravel()


class Share:
    """A probability, which the kernels update if its prior is uniform or beta."""

    def __init__(self, own: Own, term: Term, reader: Term, shape: tuple[int, ...]) -> None:
        self.term = term
        fits = _has_shape(term, shape)
        self.is_uniform = fits and own(term, pm.Uniform, reader)
        self.owned = self.is_uniform or (fits and own(term, pm.Beta, reader))

    def write(self, values: Values, value: Floats, prior: Floats, restart: bool) -> None:
        """Set the kernels' arrays. On a `restart`, an owned value goes to its prior's mean."""
        prior[:] = 0.0
        if self.owned:
            prior[:] = 1.0, 1.0, 0.0, 1.0
            first = 2 if self.is_uniform else 0
            prior[..., first], prior[..., first + 1] = (p(values) for p in self.term.parameters)
        if self.owned and restart:
            a, b, low, high = prior.T
            value[:] = low + (high - low) * a / (a + b)
        else:
            value[:] = self.term(values)


class Effects:
    """Baselines or layers' effects, which the kernels integrate out if their prior is normal."""

    def __init__(self, own: Own, term: Term, y: Term, spread_shape: tuple[int, ...]) -> None:
        self.term = term
        # The kernels have one spread for all the items, so its last axis must not be theirs.
        self.owned = (
            term.follows(pm.Normal)
            and _is_shared_along_last_axis(term.parameters[1])
            and own(term, pm.Normal, y)
        )
        self.spread = Scale(own, term.parameters[1], term, spread_shape) if self.owned else None

    def write(
        self, values: Values, mean: Floats, spread: Floats, spread_prior: Floats, restart: bool
    ) -> None:
        """Set the prior that the kernels use: a point mass, unless they update the variable."""
        if self.spread:
            mean[:] = self.term.parameters[0](values)
            self.spread.write(values, spread, spread_prior, restart)
        else:
            mean[:], spread[:], spread_prior[:] = self.term(values), 0.0, 0.0


class Members:
    """Memberships: independent (ours, or any `pm.Bernoulli`), on a graph, or avoiding overlap."""

    def __init__(self, own: Own, term: Term, y: Term, repels: bool, *readers: Term) -> None:
        self.term = term
        self.graph = GraphMembers(own, term) if own(term, GraphMembership, y) else None
        self.overlap = OverlapTerms(own, term) if repels else None
        is_ours = own(term, Membership, y, *readers)
        self.is_independent = is_ours or own(term, pm.Bernoulli, y, *readers)
        self.share = Share(own, term.parameters[0], term, term.shape[:1]) if is_ours else None

    def write(self, values: Values, side: Side, restart: bool) -> None:
        """Set the prior that the kernels use."""
        side.members_free[0] = self.is_independent or self.overlap is not None
        side.bias[:], side.share[:], side.share_prior[:] = 0.0, 0.5, 0.0
        if self.share:
            self.share.write(values, side.share, side.share_prior, restart)
        elif self.is_independent:
            side.bias[:] = logit(self.term.parameters[0](values)).clip(-600, 600)


def _own_repelling(own: Own, y: Term, on: Term, rho: Term, kappa: Term) -> Term | None:
    """The memberships, if any, that avoid overlap between the likelihood's own layers."""
    for term, other in ((rho, kappa), (kappa, rho)):
        if term.follows(Repelling):
            _, _, its_on, facing, _ = term.parameters
            faces_layers = facing.is_constant or facing.tensor is other.tensor
            if its_on.tensor is on.tensor and faces_layers and own(term, Repelling, y):
                return term
    return None


@dataclass(frozen=True)
class SideBindings:
    """The variables of the rows or of the columns."""

    baseline: Effects
    members: Members
    effect: Effects


class PlaidBindings:
    """Which of a plaid graph's variables the kernels update, and the way in and out for each."""

    def __init__(self, own: Own, y: Term) -> None:
        a, b, self.on, rho, kappa, self.mu, alpha, beta, *of_noise, _ = y.parameters
        self.noise, self.column_noise, outliers = of_noise
        self.n_layers = n_layers = int(self.on.shape[0])
        repelling = _own_repelling(own, y, self.on, rho, kappa)
        readers = [repelling] if repelling else []
        self.sides = [
            SideBindings(
                Effects(own, baseline, y, ()),
                Members(own, members, y, members is repelling, *readers),
                Effects(own, effect, y, (n_layers, 1)),
            )
            for baseline, members, effect in ((a, rho, alpha), (b, kappa, beta))
        ]
        self.owns_on = any(own(self.on, kind, y, *readers) for kind in (Membership, pm.Bernoulli))
        self.mu_avoids_zero = own(self.mu, Height, y)
        self.owns_mu = self.mu_avoids_zero or own(self.mu, pm.Normal, y)
        hyperparameters = self.noise.parameters if self.noise.follows(NoiseLevel) else []
        levels = hyperparameters[:2]
        self.floor = next((term for term in hyperparameters[2:] if term.is_constant), None)
        self.owns_noise = (
            self.floor is not None
            and all(parameter.shape == () for parameter in levels)
            and own(self.noise, NoiseLevel, y)
        )
        self.noise_levels = [Scale(own, term, self.noise, ()) for term in levels if self.owns_noise]
        self.outliers = Share(own, outliers, y, ())

    def write_priors(self, state: PlaidState, values: Values, restart: bool) -> None:
        """Give the kernels their priors, and the variables that they hold fixed."""
        for bound, side in zip(self.sides, state.sides, strict=True):
            baseline_prior = side.baseline_mean, side.baseline_spread, side.baseline_spread_prior
            bound.baseline.write(values, *baseline_prior, restart)
            bound.effect.write(values, side.effect_mean, side.spread, side.spread_prior, restart)
            bound.members.write(values, side, restart)
        layers, noise = state.layers, state.noise
        layers.on_log_odds[:] = logit(self.on.parameters[0](values)) if self.owns_on else np.nan
        layers.mu_avoids_zero[:] = self.mu_avoids_zero
        if self.mu_avoids_zero:
            layers.mu_mean[:], layers.mu_width[:] = 0.0, self.mu.parameters[0](values)
        elif self.owns_mu:
            layers.mu_mean[:], layers.mu_width[:] = (p(values) for p in self.mu.parameters)
        else:
            layers.mu[:] = layers.mu_mean[:] = self.mu(values)
            layers.mu_width[:] = 0.0
        noise.rows_free[0] = self.owns_noise
        for at, scale in enumerate(self.noise_levels):
            scale.write(values, noise.level[at : at + 1], noise.level_prior[at], restart)
        if not self.owns_noise:
            state.rows.precision[:] = self.noise(values) ** -2.0
        if self.floor is not None:
            state.set_floors(self.floor({}))
        state.columns.precision[:] = self.column_noise(values) ** -2.0
        self.outliers.write(values, noise.outlier_share, noise.outlier_prior, restart)

    def write(self, state: PlaidState, values: Values) -> None:
        """Set the whole state."""
        self.write_priors(state, values, restart=False)
        for term, array in self._arrays(state):
            array[:] = term(values)
        for side in state.sides:
            side.probability[:] = side.member
        state.rows.precision[:] = self.noise(values) ** -2.0
        state.recompute_residual()

    def read(self, state: PlaidState, complete: bool = True) -> Values:
        """Copies of the free variables that have a place in the state."""
        found: list[tuple[Term, Any]] = [(self.outliers.term, state.noise.outlier_share[0])]
        found += [(s.term, v) for s, v in zip(self.noise_levels, state.noise.level, strict=False)]
        for bound, side in zip(self.sides, state.sides, strict=True):
            for part, value in (
                (bound.baseline.spread, side.baseline_spread[0]),
                (bound.effect.spread, side.spread),
                (bound.members.share, side.share),
            ):
                if part and part.owned:
                    found.append((part.term, value))
        found += self._arrays(state)[: None if complete else 2]
        if complete:
            found.append((self.noise, state.rows.precision**-0.5))
        return {term.name: np.array(value) for term, value in found if term.is_free}

    def _arrays(self, state: PlaidState) -> list[tuple[Term, Any]]:
        arrays: list[tuple[Term, Any]] = [(self.on, state.layers.on), (self.mu, state.layers.mu)]
        for bound, side in zip(self.sides, state.sides, strict=True):
            arrays += [
                (bound.baseline.term, side.baseline),
                (bound.members.term, side.member),
                (bound.effect.term, side.effect),
            ]
        return arrays


def _has_shape(term: Term, shape: tuple[int, ...]) -> bool:
    return term.is_free and term.shape == shape


def _is_shared_along_last_axis(term: Term) -> bool:
    return term.shape[-1:] in ((), (1,))
