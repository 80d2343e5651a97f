"""Running means of a chain, and the matching of classes within and between chains."""

from __future__ import annotations

import copy
from collections.abc import Sequence

import numpy as np
import pymc as pm
from scipy.optimize import linear_sum_assignment

from bayesbic.distributions.field import Potentials, likeliest
from bayesbic.inference.wiring import Values

CLASS_DIMS = ("class", "other_class")
_MATCHING_SITES = 1000
# Two chains are in different modes if they differ this much in probability at this share of the
# sites, or at most of one class's.
_DIFFERENCE, _SHARE = 0.75, 0.01


class Tally:
    """Sums over a chain's draws. An `order` lists the draw's class that each kept class takes."""

    def __init__(self, k: int, n_sites: int) -> None:
        self.draws = self.gap_draws = 0
        self.counts = np.zeros((k, n_sites), np.uint32)
        self.alpha, self.matrix = np.zeros(k), np.zeros((k, k))
        self.gaps: np.ndarray | float = 0.0  # sums of the mean, its square and the variance
        self.edges: np.ndarray | float = 0.0  # sums of the probability that each is real
        self._some = slice(None, None, (n_sites // _MATCHING_SITES) | 1)
        self._classes = np.arange(k, dtype=np.uint8)[:, None]

    def order_of(self, labels: np.ndarray) -> np.ndarray:
        """The order that makes these labels most like the chain's earlier ones."""
        return self.match(self.counts[:, self._some], labels[self._some] == self._classes)

    def match(self, reference: np.ndarray, other: np.ndarray) -> np.ndarray:
        """The best of the orders that the model allows."""
        return matching(reference, other)

    def add_labels(self, labels: np.ndarray, order: np.ndarray) -> np.ndarray:
        """Count a draw; return its classes' shares, in its own order."""
        members = labels == self._classes
        for counts, label in zip(self.counts, order, strict=True):
            counts += members[label]
        self.draws += 1
        return np.array([np.count_nonzero(row) for row in members]) / len(labels)

    def add_potentials(self, potentials: Potentials, order: np.ndarray) -> None:
        self.alpha += potentials.alpha[order]
        self.matrix += potentials.matrix[order][:, order]

    def add_gaps(self, mean: np.ndarray, variance: np.ndarray) -> None:
        self.gaps = self.gaps + np.array([mean, mean**2, variance])
        self.gap_draws += 1

    def rename(self, order: np.ndarray) -> None:
        self.counts, self.alpha = self.counts[order], self.alpha[order]
        self.matrix = self.matrix[order][:, order]

    def __add__(self, other: Tally) -> Tally:
        total = copy.copy(self)
        for name in ("draws", "gap_draws", "counts", "alpha", "matrix", "gaps", "edges"):
            setattr(total, name, getattr(self, name) + getattr(other, name))
        return total

    @property
    def probabilities(self) -> np.ndarray:
        return self.counts / self.draws

    @property
    def potentials(self) -> Potentials:
        return Potentials(self.alpha / self.draws, self.matrix / self.draws)

    @property
    def imputed(self) -> tuple[np.ndarray, np.ndarray] | None:
        """Each gap's posterior predictive mean and variance."""
        if not self.gap_draws:
            return None
        mean, square, variance = np.asarray(self.gaps) / self.gap_draws
        return mean, variance + (square - mean**2).clip(0)


def matching(reference: np.ndarray, other: np.ndarray) -> np.ndarray:
    """For each class of one class-by-site table, the class of another that overlaps it most."""
    overlap = reference.astype(float) @ other.T.astype(float)
    return linear_sum_assignment(overlap + 1e-9 * np.eye(len(overlap)), maximize=True)[1]


def rename_classes(
    model: pm.Model,
    labels: str,
    values: Values,
    order: np.ndarray,
    dims: tuple[str, ...] = CLASS_DIMS,
) -> Values:
    """The values with their classes, which run along `dims`, in this order."""
    if (order[1:] > order[:-1]).all():
        return values
    renamed = dict(values)
    for name in values:
        for axis, dim in enumerate(model.named_vars_to_dims.get(name, ())):
            if dim in dims:
                renamed[name] = renamed[name].take(order, axis)
    if labels in values:
        renamed[labels] = np.argsort(order).astype(np.int8)[values[labels]]
    return renamed


def same_mode(first: np.ndarray, second: np.ndarray) -> bool:
    """Whether two aligned tables of class probabilities show one labelling."""
    apart = np.abs(first - second) > _DIFFERENCE
    held = np.count_nonzero(np.maximum(first, second) > _DIFFERENCE, axis=1)
    is_lost = apart.sum(axis=1) > np.maximum(held / 2, 1)
    return bool(apart.any(axis=0).mean() <= _SHARE and not is_lost.any())


def best_mode(best: Tally, tallies: Sequence[Tally]) -> tuple[Tally, np.ndarray, int]:
    """Pool the aligned chains that share the best one's mode.

    Also returns each class's mean Jaccard index with the other chains, and how many were pooled.
    """
    probabilities, k = best.probabilities, len(best.counts)
    labels, pooled, n_pooled, overlaps = likeliest(probabilities), best, 1, []
    for other in (tally for tally in tallies if tally is not best):
        theirs = likeliest(other.counts)
        shared = np.bincount(labels[labels == theirs], minlength=k)
        either = np.bincount(labels, minlength=k) + np.bincount(theirs, minlength=k) - shared
        overlaps.append(np.where(either > 0, shared / either.clip(1), 1.0))
        if same_mode(probabilities, other.probabilities):
            pooled, n_pooled = pooled + other, n_pooled + 1
    return pooled, np.mean(overlaps, axis=0) if overlaps else np.full(k, np.nan), n_pooled
