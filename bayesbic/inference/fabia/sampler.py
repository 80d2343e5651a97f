"""The Gibbs sampler for sparse factor models."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Self

import numpy as np
import pymc as pm
from scipy.special import logit

from bayesbic.distributions.factors import Factorised, SpikeSlab
from bayesbic.distributions.membership import Membership
from bayesbic.inference.biclusters import BiclusterSampler
from bayesbic.inference.fabia.layout import VARIANCE_PRIORS, Layout, Linear
from bayesbic.inference.fabia.noise import Noise
from bayesbic.inference.fabia.on_graph import GraphSide
from bayesbic.inference.fabia.reading import (
    GRADED,
    above_thresholds,
    away_from_zero,
    describe_factors,
)
from bayesbic.inference.fabia.search import LEAST_EVIDENCE, layer_costs, settle_layers
from bayesbic.inference.fabia.sides import LaplaceSide, Side
from bayesbic.inference.fabia.slabs import SlabSide
from bayesbic.inference.fabia.starts import independent_components
from bayesbic.inference.fabia.state import State
from bayesbic.inference.steps import Chain, Schedule, register
from bayesbic.inference.wiring import Term, Values
from bayesbic.kernels.fabia.quadratic import Floats
from bayesbic.kernels.fabia.slab import POSITIVE
from bayesbic.results.biclusters import Memberships, cell_counts
from bayesbic.results.tree import Findings

_COSTED_EVERY = 20  # draws
_CELL_UPDATES = 2e8  # a chain's default budget


@register
class FabiaStep(BiclusterSampler):
    """Collapsed Gibbs updates of both sides of a factor model, and moves between the two."""

    name = "fabia"
    likelihood = Factorised

    def wire(self) -> None:
        self.layout = layout = Layout(self.observed)
        terms, y = layout.terms, self.observed
        self.sides = (
            self._side(terms.loadings, layout.row_parts),
            self._side(terms.scores, layout.column_parts),
        )
        self.owns_variance = any(self.own(terms.variance, kind, y) for kind in VARIANCE_PRIORS)
        self.owns_nu = self.own(terms.nu, pm.Gamma, y)
        self.owns_on = isinstance(self.sides[0], SlabSide) and self.own(terms.on, Membership, y)
        self.searches = self.owns_on and isinstance(self.sides[1], SlabSide)

    def _side(self, factors: Term, parts: list[Linear]) -> Side:
        if self.own(factors, SpikeSlab, self.observed):
            kind = GraphSide if GraphSide.can_own_members(self, factors) else SlabSide
            return kind(self, factors, parts)
        if LaplaceSide.suits(factors) and self.own(factors, pm.Laplace, self.observed):
            return LaplaceSide(self, factors, parts)
        return Side(self, factors, parts)

    def schedule(self) -> Schedule:
        budget = int(np.clip(_CELL_UPDATES / self.layout.seen.size, 600, 2500))
        return Schedule(warmup=60, draws=300, max_draws=budget)

    def prepare(self) -> None:
        self.pilot = self.layout.pilot()

    def start(self) -> None:
        layout = self.layout
        noise = Noise(layout, self.owns_variance, self.owns_nu)
        self.state = state = State(layout, self.sides, noise, self.rng)
        self.cost = 0.0
        self.spread = np.zeros((3, layout.k))  # sums for the rows and the columns, and their count
        self._read(self.values, everything=False)
        slots = np.arange(layout.k) if self.owns_on else state.layers
        factors = independent_components(layout, self.pilot, len(slots), self.rng)
        slots = slots[: len(factors[0])]
        state.on[slots] = True
        for side, start in zip(state.sides, factors, strict=True):
            if side.owns_factors or self._can_start(side.factors):
                side.draw_from_prior(np.arange(layout.k))
                side.place(slots, start)
                if not side.owns_factors:
                    self.values[side.factors.name] = side.values[: layout.k].copy()
        products = (side.values[slots] for side in state.sides)
        of_rows, of_columns = layout.baselines(self.pilot, *products)
        state.rows.values[layout.known[:-1]], state.columns.values[-1] = of_rows, of_columns
        self._read(self.values, everything=False)
        if self.searches:
            settle_layers(state)

    def _can_start(self, factors: Term) -> bool:
        """Whether factors that another step updates may take any real values."""
        is_real = factors.is_free and factors.tensor.dtype == "float64"
        return is_real and self.model.rvs_to_transforms[factors.tensor] is None

    def absorb(self, values: Values) -> None:
        self._read(values, everything=True)

    def _read(self, values: Values, everything: bool) -> None:
        state, on = self.state, self.layout.terms.on
        for part in (*state.sides, state.noise):
            part.absorb(values, everything)
        if everything or not self.owns_on:
            state.on[:] = on(values)
        self.log_odds_on = float(logit(on.parameters[0](values))) if self.owns_on else None
        state.refit()

    def sweep(self, warmup_left: int) -> None:
        self.state.sweep(self.log_odds_on)

    def export(self, complete: bool) -> Values:
        state = self.state
        on = {self.layout.terms.on.name: state.on.astype("i1")} if self.owns_on else {}
        rows, columns = (side.export(np.flatnonzero(~state.on), complete) for side in state.sides)
        return rows | columns | state.noise.export() | on

    def monitors(self) -> dict[str, float]:
        state, layout = self.state, self.layout
        noise = np.sqrt(state.noise.variance) * layout.unit
        # What the baselines could also explain belongs to no factor in particular.
        loadings, scores = self._in_noise_units()
        loadings -= np.outer(loadings @ (1 / noise), 1 / noise) / (noise**-2).sum()
        scores -= scores @ layout.design_inverse @ layout.design
        signal = ((loadings @ loadings.T) * (scores @ scores.T)).sum()
        return {
            "log_likelihood": state.noise.log_likelihood,
            "noise_level": float(noise.mean()),
            "signal_to_noise": float(signal / layout.seen.size),
        }

    def _in_noise_units(self) -> tuple[Floats, Floats]:
        state, k = self.state, self.layout.k
        loadings = state.rows.values[:k] / np.sqrt(state.noise.variance)
        return loadings * state.on[:, None], state.columns.values[:k] * state.on[:, None]

    def memberships(self) -> Memberships:
        state = self.state
        loadings, scores = self._in_noise_units()
        self.spread += away_from_zero(loadings, scores), away_from_zero(scores, loadings), state.on
        # Indicators say little about a side that is not sparse: all of it may sit in the spike.
        graded_rows, gradient = (self.spread[:2] > GRADED * self.spread[2])[..., None]
        rows = state.rows.memberships(loadings, scores)
        if graded_rows.any():
            rows = np.where(graded_rows, above_thresholds(loadings, scores), rows)
        columns = np.where(gradient, 1.0, state.columns.memberships(scores, loadings))
        on = state.on[:, None]
        return rows * (on & (state.noise.counts > 0)), columns * on

    def predict_gaps(self) -> tuple[Floats, Floats]:
        state, layout, (rows, columns) = self.state, self.layout, self.gaps
        fitted = state.rows.values[state.active].T @ state.columns.values[state.active]
        mean = layout.origin[rows] + layout.unit[rows] * fitted[rows, columns]
        return mean, state.noise.predictive_variance()[rows] / state.noise.column_precision[columns]

    def score(self) -> float:
        # By likelihood alone, the best chain would always be the one with a layer too many.
        assert self.tally is not None
        if self.searches and self.tally.count % _COSTED_EVERY == 0:
            self.cost = (layer_costs(self.state) + LEAST_EVIDENCE)[self.state.on].sum()
        return self.state.noise.log_likelihood - self.cost

    def count_parameters(self, found: Memberships) -> int:
        return self.layout.count_parameters(int(np.count_nonzero(cell_counts(found))))

    def describe(self, findings: Findings, best: Chain) -> None:
        terms, found = self.layout.terms, findings.groups["biclusters"]
        loadings, scores, variance, nu = (
            np.array([term(draw) for draw in best.draws])
            for term in (terms.loadings, terms.scores, terms.variance, terms.nu)
        )
        noise = np.sqrt(variance.mean(axis=0))
        loadings, scores = loadings[:, : findings.k], scores[:, : findings.k]
        signs = _signs(scores, scores[-1])
        # So that the outstanding columns score above zero, and a loading says up or down.
        signs *= np.where(((signs * scores) ** 3).sum(axis=(0, 2)) < 0, -1, 1)[:, None]
        self.reference = (signs * scores).mean(axis=0)
        describe_factors(
            findings,
            (found["rows"].to_numpy(), found["columns"].to_numpy()),
            found["agreement"].to_numpy(),
            (signs * loadings * self.layout.unit / noise, signs * scores),
            noise,
            self.layout.k,
        )
        reported = findings.groups["biclusters"]
        for name, side in zip(("row", "column"), self.sides, strict=True):
            if isinstance(side, GraphSide):
                coupling = np.mean([side.graph.terms[1](draw) for draw in best.draws], axis=0)
                coupling = np.broadcast_to(coupling, self.layout.k)[reported["layer"]]
                reported[f"{name}_coupling"] = "bicluster", coupling
        if np.isfinite(nu).all():
            findings.parameters["nu"] = float(nu.mean())

    def comparable(self, steps: Sequence[Self], name: str, draws: Floats) -> Floats:
        if any(
            isinstance(s, SlabSide) and s.shape_terms[POSITIVE].name == name for s in self.sides
        ):
            draws = np.maximum(draws, 1 - draws)  # chains give a layer either sign
        return super().comparable(steps, name, draws)

    def summarise(self, chains: Sequence[Chain]) -> Findings:
        findings = super().summarise(chains)
        if all(side.owns_factors for side in self.sides):  # other priors may tell signs apart
            for chain in chains:
                self._align_signs(chain)
        return findings

    def _align_signs(self, chain: Chain) -> None:
        scores = np.array([self.layout.terms.scores(draw) for draw in chain.draws])
        flips = np.zeros(scores.shape[:2], bool)
        found = len(self.reference)
        flips[:, :found] = _signs(scores[:, :found], self.reference)[..., 0] < 0
        shares = [s.shape_terms[POSITIVE].name for s in self.sides if isinstance(s, SlabSide)]
        # A trace entry has no scores, but a layer that is in use keeps its sign along a chain.
        usual = [flips.mean(axis=0) > 0.5] * len(chain.trace)
        for values, flip in zip([*chain.draws, *chain.trace], [*flips, *usual], strict=True):
            for name in values.keys() & {side.factors.name for side in self.sides}:
                values[name] = np.where(flip[:, None], -values[name], values[name])
            for name in values.keys() & shares:
                values[name] = np.where(flip, 1 - values[name], values[name])


def _signs(scores: Floats, reference: Floats) -> Floats:
    """For each draw and layer, the sign that makes its scores agree with the reference."""
    return np.where((scores * reference).sum(axis=-1, keepdims=True) < 0, -1.0, 1.0)
