"""Settle by a cheap EM the options that change a graph's shape."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from bayesbic.distributions.field import Field
from bayesbic.inference.fields.coupling import Coupling
from bayesbic.inference.fields.em import Run, Steps, estimate_from
from bayesbic.inference.fields.emission import Emission
from bayesbic.inference.fields.problem import Problem
from bayesbic.inference.fields.search import race
from bayesbic.inference.fields.starts import Views, sample_sites

_FINALISTS = 3
_STARTS = 8


@dataclass(frozen=True)
class Choice:
    """What the pilot found best."""

    parameters: Any  # of the chosen emission
    free_shares: bool


def find_classes(
    field: Field, couplings: Mapping[bool, Coupling], searched: Sequence[Emission]
) -> Run:
    """The best run under any of the emissions, with the last of the couplings.

    The couplings are by whether their shares are free.
    """
    rng = np.random.default_rng(0)  # a model is a function of its arguments
    # In this order the start from a plain mixture, which finds rare classes, gets free shares.
    shares = sorted(couplings, reverse=True)
    problems = [Problem(field, one, couplings[free]) for one in searched for free in shares]
    best = race(problems, Views(problems[0]), "auto", _STARTS, rng)[0]
    widest = replace(best.problem, coupling=couplings[shares[0]])
    best = Run(widest, Steps(), estimate_from(widest, best.weights, best.labels), rng)
    best.iterate(15)
    return best


def choose_after(
    best: Run, couplings: Mapping[bool, Coupling], candidates: Sequence[Emission]
) -> Choice:
    """Choose an emission, and a coupling by whether its shares are free. The run has the last.

    Simulated fields are too noisy to compare models by, so the neighbours are frozen at the
    run's last draw. Each candidate is then a plain mixture, and has a plain BIC.
    """
    field, counts, is_free = best.problem.field, best.problem.counts(best.labels), max(couplings)

    def bic(emission: Emission, free: bool, iterations: int) -> tuple[float, Any]:
        problem = Problem(field, emission, couplings[free])
        theta, weights = best.theta[: len(problem.coupling.start)], best.weights
        parameters = emission.translated(best.parameters, best.problem.emission)
        for _ in range(iterations):
            parameters = emission.maximise(emission.statistics(parameters, weights), parameters)
            priors = problem.coupling.conditionals(theta, counts)
            weights, log_likelihood = priors.posterior(problem.evidence(parameters))
            theta = priors.climb(weights)
        # The pseudo-likelihood meets every edge twice, and overrates the field's parameters.
        size = problem.n_parameters(parameters) + problem.is_coupled * len(theta)
        value = size * np.log(emission.n_observed) - 2 * log_likelihood
        return value + 1e12 * emission.collapsed(parameters).any(), parameters

    screened = sorted(candidates, key=lambda emission: bic(emission, is_free, 1)[0])
    finals = [(*bic(one, is_free, 8), one) for one in screened[:_FINALISTS]]
    value, parameters, emission = min(finals, key=lambda final: final[0])
    if len(couplings) > 1:
        is_free = value < bic(emission, False, 8)[0]
    return Choice(parameters, bool(is_free))


def pilot_sites(
    field: Field, n_variables: int, also: np.ndarray
) -> tuple[Field, np.ndarray | slice]:
    """The part of a large field that a pilot looks at, with these sites among it."""
    sites = sample_sites(field, n_variables, np.random.default_rng(0))
    if sites is None:
        return field, slice(None)
    sites = np.union1d(sites, also)
    return Field(field.graph.subgraph(sites), field.k), sites
