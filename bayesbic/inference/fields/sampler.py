"""The Gibbs sampler of a hidden field."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from itertools import combinations, cycle
from typing import Any, Self

import numpy as np

from bayesbic.distributions.classes import Classes
from bayesbic.distributions.field import Evidence, likeliest, one_hot
from bayesbic.distributions.pairs import Pairs
from bayesbic.errors import InputError
from bayesbic.inference.fields.em import Estimate, estimate_from, settled_labels
from bayesbic.inference.fields.findings import Reporting, field_findings, learned_group
from bayesbic.inference.fields.modes import Tally, best_mode, rename_classes, same_mode
from bayesbic.inference.fields.problem import is_field, read_field
from bayesbic.inference.fields.search import find_start
from bayesbic.inference.fields.starts import DEFAULT_STARTS, check_start
from bayesbic.inference.steps import Chain, Sampler, Schedule, register
from bayesbic.inference.wiring import Term, Values
from bayesbic.kernels.random import new_stream
from bayesbic.results.tree import Findings

SWEEPS_A_DRAW = 4
CLUSTER_PERIOD = 8  # draws between Swendsen–Wang moves
IMPUTATION_PERIOD = 4
_OVERHEAD_NANOSECONDS = 3e5  # a sweep spends in Python
_BUDGET_NANOSECONDS = 4e10  # of work over all chains


@register
class FieldStep(Sampler):
    """Draws labels, the emission's parameters and the field's, each given the rest.

    Parameters
    ----------
    start : {"auto", "smoothed", "mixture", "kmeans", "random"} or labels
    starts : int
        How many starts are raced. The chains set out, dispersed, from the best, and any that tie.
    decision : {"mpm", "map"}
        Each site's likeliest class, or the likeliest field at the posterior mean.
    exact_bic : bool, optional
        Whether to integrate for the near-exact BIC; by default, unless the field is large.
    """

    name = "hidden_field"
    likelihood = Classes

    def __init__(
        self,
        vars: Any = None,
        *,
        start: Any = "auto",
        starts: int = DEFAULT_STARTS,
        decision: str = "mpm",
        exact_bic: bool | None = None,
        **kwargs: Any,
    ) -> None:
        self.first, self.starts, self.reporting = start, starts, Reporting(decision, exact_bic)
        super().__init__(vars, **kwargs)

    @classmethod
    def suits(cls, observed: Term) -> bool:
        return not observed.parameters[0].follows(Pairs)

    def wire(self) -> None:
        if not is_field(self.observed):
            return
        self.prior, self.classes, self.defined = read_field(self.observed)
        labels = self.prior.labels
        self.owns_labels = self.own(labels, self.prior.distribution, self.observed)
        self.prior.wire(lambda term, kind: self.own(term, kind, labels))
        self.classes.wire(lambda term, kind: self.own(term, kind, self.observed))

    def schedule(self) -> Schedule:
        if not is_field(self.observed):
            raise InputError("the labels of this likelihood are no Potts variable; use pm.sample")
        chains = Schedule().chains
        sweep = self.defined.emission.cost() + self.prior.cost() + _OVERHEAD_NANOSECONDS
        affordable = _BUDGET_NANOSECONDS / (chains * SWEEPS_A_DRAW * sweep)
        most = int(np.clip(affordable, 150 if sweep > 3e7 else 1000, 5000))
        if not self.owns_everything:
            most = min(most, 2000)
        return Schedule(
            chains,
            warmup=int(np.clip(affordable / 20, 40, 150)),
            draws=min(most, 250),
            max_draws=most,
        )

    def prepare(self) -> None:
        extra_terms = self.model.potentials or len(self.model.observed_RVs) > 1
        alike = self.prior.is_exchangeable() and self.classes.is_exchangeable()
        self.is_exchangeable = alike and not extra_terms
        self.origin = self.search()
        self.origins = cycle([self.origin, *self.origin.rivals])
        self.table = self.prior.table if self.prior.is_tabulated else None

    def search(self) -> Estimate:
        """The estimate that the chains set out from."""
        field = self.defined.field
        first = check_start(self.first, self.starts, self.model, field.k, field.n_sites)
        return find_start(self.defined, first, self.starts, self.is_exchangeable, self.rng)

    def spawn(self, rng: np.random.Generator, warmup: int) -> Self:
        """Chains take the tied modes in turn, so that their disagreement shows the tie."""
        chain = super().spawn(rng, warmup)
        chain.origin = next(self.origins)
        return chain

    def renamed(self, values: Values, order: np.ndarray) -> Values:
        """The values with their classes in this order."""
        return rename_classes(self.model, self.prior.labels.name, values, order)

    def start(self) -> None:
        problem, best, rng = self.defined, self.origin, self.rng
        if self.table is not None:
            self.prior.table = self.table
        self.stream, self.draws_made = new_stream(rng), 0
        self.tally = Tally(problem.field.k, problem.field.n_sites)
        # Refit to a resampling of the sites, a few times noisier than the posterior is wide.
        evidence, labels = problem.evidence(best.parameters), best.labels
        if labels is None:
            labels = settled_labels(problem, problem.coupling.potentials(best.theta), evidence, rng)
        priors = problem.coupling.conditionals(best.theta, problem.counts(labels))
        weights = priors.weights(evidence) * rng.gamma(0.25, 4, problem.field.n_sites)
        statistics = problem.emission.statistics(best.parameters, weights)
        parameters = problem.emission.maximise(statistics, best.parameters)
        if problem.emission.collapsed(parameters).any():
            parameters = best.parameters
        off_the_edge = 1e-3 * problem.coupling.units * (problem.coupling.lower == 0)
        theta = best.theta * rng.uniform(0.9, 1.05) + off_the_edge
        found = self.prior.values(theta, True) | self.classes.values(parameters, rng, True)
        found[self.prior.labels.name] = labels.astype(np.int8)
        self.suggest(found)
        self.absorb(self.values | {name: found[name] for name in self.owned})

    def absorb(self, values: Values) -> None:
        self.labels = values[self.prior.labels.name].astype(np.uint8)
        self.problem = replace(self.defined, coupling=self.prior.coupling(values))
        self.theta, self.parameters = self.prior.theta(values), self.classes.parameters(values)
        self.field_priors = self.prior.priors(values)
        self.class_priors = self.classes.priors(values)
        self.potentials = self.problem.coupling.potentials(self.theta)
        self.problem = self.prior.at(self.problem, self.potentials)
        self.evidence: Evidence | None = None

    def sweep(self, warmup_left: int) -> None:
        problem, prior, labels, stream = self.problem, self.prior, self.labels, self.stream
        for turn in range(SWEEPS_A_DRAW):
            before = self.parameters
            self.parameters = self.classes.draw(before, self.class_priors, labels, stream)
            if self.evidence is None or self.parameters is not before:
                self.evidence = problem.evidence(self.parameters)
            if turn == 0 or prior.is_tabulated:
                self.theta = prior.draw(
                    problem.coupling, self.theta, self.field_priors, labels, self.rng
                )
                self.potentials = problem.coupling.potentials(self.theta)
                self.problem = problem = prior.at(problem, self.potentials)
            if self.owns_labels:
                if turn == 0 and self.draws_made % CLUSTER_PERIOD == 0 and problem.is_coupled:
                    problem.field.swendsen_wang(labels, self.potentials, self.evidence, stream)
                problem.field.gibbs(labels, self.potentials, self.evidence, stream)
        self.draws_made += 1

    def export(self, complete: bool) -> Values:
        found = self.prior.values(self.theta, False)
        found |= self.classes.values(self.parameters, self.rng, complete)
        if complete:
            found[self.prior.labels.name] = self.labels.astype(np.int8)
        return {name: value for name, value in found.items() if name in self.owned}

    def record(self, values: Values) -> Values:
        problem, tally = self.problem, self.tally
        if self.evidence is None:
            self.evidence = problem.evidence(self.parameters)
        order = tally.order_of(self.labels) if self.is_exchangeable else np.arange(problem.field.k)
        self.shares = tally.add_labels(self.labels, order)
        tally.add_potentials(self.potentials, order)
        tally.edges = tally.edges + self.prior.edge_posterior(self.labels, self.potentials)
        if problem.emission.has_gaps and tally.draws % IMPUTATION_PERIOD == 1:
            priors = problem.coupling.conditionals(self.theta, problem.counts(self.labels))
            tally.add_gaps(
                *problem.emission.predict_gaps(self.parameters, priors.weights(self.evidence))
            )
        return self.renamed(values, order)

    def monitors(self) -> dict[str, float]:
        field, shares = self.problem.field, self.shares
        assert self.evidence is not None
        found = {
            "log_likelihood": self.evidence.log_likelihood(self.labels),
            "largest_share": shares.max(),
        }
        if self.problem.is_coupled:
            found["agreement"] = field.agreement(self.labels, np.eye(field.k)) / field.total_weight
        return (
            found
            | self.prior.monitors(self.potentials)
            | self.classes.monitors(self.parameters, shares)
        )

    def share_a_mode(self, steps: Sequence[Self]) -> bool:
        tables = [step.tally.probabilities for step in steps]
        if self.is_exchangeable:
            tables = [table[self.tally.match(tables[0], table)] for table in tables]
        return all(same_mode(*pair) for pair in combinations(tables, 2))

    def summarise(self, chains: Sequence[Chain]) -> Findings:
        heights = [self._height(chain) for chain in chains]
        best = chains[int(np.argmax(heights))]
        reference = best.step.tally
        # Faint classes can swap in the warm-up, and must get back the start's order and names.
        origin, first = best.step.origin, best.step.origin.labels
        if first is None:
            first = likeliest(self.defined.evidence(origin.parameters).table)
        started = one_hot(first, self.defined.field.k)
        counts = reference.counts[reference.match(started, reference.counts)]
        for chain in chains:
            if self.is_exchangeable:
                order = reference.match(counts, chain.step.tally.counts)
                chain.step.tally.rename(order)
                for kept in (chain.trace, chain.draws):
                    kept[:] = [self.renamed(values, order) for values in kept]
            self._add_derived(chain)
        pooled, agreement, n_pooled = best_mode(reference, [chain.step.tally for chain in chains])
        probabilities, potentials = pooled.probabilities, pooled.potentials
        problem = self.prior.at(self.defined, potentials)
        # Criteria want the likelihood's top, to which EM creeps where there are gaps.
        near, rounds = self.classes.parameters(best.draws[-1]), 20 if pooled.gap_draws else 4
        parameters = estimate_from(problem, probabilities, None, rounds, near).parameters
        estimate = Estimate(
            parameters, problem.coupling.nearest(potentials), names=self.origin.names
        )
        findings = field_findings(
            problem,
            estimate,
            probabilities,
            self.reporting,
            self.rng,
            agreement=agreement,
            imputed=pooled.imputed,
        )
        findings.groups |= self.prior.edge_groups(pooled.edges / pooled.draws)
        learned = self.classes.values(parameters, None, True)
        findings.groups["learned"] = learned_group(self.observed, learned)
        self.found = estimate
        findings.parameters = self.prior.describe(potentials) | findings.parameters
        findings.approximations[:0] = self.prior.approximations(potentials.matrix[0, 0])
        if n_pooled < len(chains):
            findings.notes.append(
                f"The chains found different labellings. The best is summarised, by {n_pooled} of "
                f"{len(chains)} chains; each class's agreement says how far the others share it."
            )
        return findings

    def _height(self, chain: Chain) -> float:
        """The log-density of a chain's values and labels, the labels' by pseudo-likelihood."""
        step = chain.step
        priors = step.problem.coupling.conditionals(step.theta, step.problem.counts(step.labels))
        fitted = np.mean([values["log_likelihood"] for values in chain.trace])
        return float(fitted + priors.log_probability(step.labels))

    def _add_derived(self, chain: Chain) -> None:
        stacked = {
            name: np.array([values[name] for values in chain.trace]) for name in chain.trace[0]
        }
        for name, draws in self.classes.derived(stacked).items():
            for values, draw in zip(chain.trace, draws, strict=True):
                values[name] = draw
