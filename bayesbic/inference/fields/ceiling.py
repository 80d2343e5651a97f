"""Keep an estimate of beta from running away.

The pseudo-likelihood asks only how often a site defies its neighbours. In a photograph's smooth
regions that hardly happens, so its estimate grows without end, although a field that strong would
have no borders at all. The likelihood counts the borders too.
"""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from bayesbic.distributions.field import Evidence, Potentials
from bayesbic.inference.fields.em import Estimate, Run, Steps
from bayesbic.inference.fields.problem import Problem
from bayesbic.inference.fields.scoring import WEAK_PULL

_TOLERATED = 0.8  # of the pseudo-likelihood's estimate. Where the model holds, the two agree.
_ROUNDS, _ITERATIONS, _HALVINGS = 3, 5, 6
_PRIOR_UPDATES = 2e5


def under_ceiling(
    problem: Problem, start: Estimate, rng: np.random.Generator
) -> tuple[Problem, Estimate]:
    """The problem and its start, with beta held under the likelihood's estimate if far above it."""
    field, coupling = problem.field, problem.coupling
    is_plain = coupling.offsets is None and field.graph.probabilities is None
    if not (problem.is_coupled and is_plain and coupling.has_free_strength):
        return problem, start
    run = Run(problem, Steps(), start, rng)
    if not run.potentials.attracts or _pull(run) < WEAK_PULL or not _is_stronger(run, _TOLERATED):
        return problem, start
    is_beta = coupling.matrix_basis.any(axis=(1, 2))
    for _ in range(_ROUNDS):  # a weaker field leaves rougher labels, which ask for a weaker still
        upper = np.where(is_beta, run.theta * _likeliest_factor(run), coupling.upper)
        run.problem = replace(problem, coupling=replace(coupling, upper=upper))
        run.theta = np.minimum(run.theta, upper)
        run.iterate(_ITERATIONS)
    return run.problem, replace(start, theta=run.theta, labels=run.labels)


def _pull(run: Run) -> float:
    return run.potentials.matrix[0, 0] * run.problem.field.mean_degree


def _likeliest_factor(run: Run) -> float:
    """The factor on beta at which the prior's neighbours agree as often as the run's."""
    low, high = min(WEAK_PULL / _pull(run), 0.5) / 2, 1.0
    for _ in range(_HALVINGS):
        middle = np.sqrt(low * high)
        low, high = (low, middle) if _is_stronger(run, middle) else (middle, high)
    return float(np.sqrt(low * high))


def _is_stronger(run: Run, factor: float) -> bool:
    """Whether the run's labels come to agree more under the prior alone, at this factor on beta."""
    field, labels = run.problem.field, run.labels.copy()
    # Without the free shares, which run away with beta. Any that are real only add agreement.
    potentials = Potentials(run.problem.coupling.alpha, run.potentials.coupling, factor)
    nothing = Evidence.none(field.k)
    agreements = []
    for _ in range(int(np.clip(_PRIOR_UPDATES / field.n_sites, 6, 200))):
        field.swendsen_wang(labels, potentials, nothing, run.stream)
        field.gibbs(labels, potentials, nothing, run.stream)
        agreements.append(field.agreement(labels, potentials.coupling))
    settled = np.mean(agreements[len(agreements) // 2 :])
    return bool(settled > field.agreement(run.labels, potentials.coupling))
