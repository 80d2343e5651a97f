"""A Potts field on one graph, in NumPy terms: the moves that every sampler here is built from.

Tables are classes by sites. Labels are ``uint8``. The field's weight is

    exp(Σ_i alpha[z_i] + strength · S(z)) · Π_i table[z_i, i],
    S(z) = Σ_edges w · coupling[z_i, z_j]

where ``table`` holds the evidence of the data, or a site-wise external field. A zero in it rules
a class out, which is how labels are clamped.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from bayesbic.graphs import Graph
from bayesbic.kernels.potts_clusters import bond_clusters, relabel_clusters
from bayesbic.kernels.potts_gibbs import counting_sweeps, general_sweeps
from bayesbic.kernels.potts_neighbours import (
    count_neighbours,
    count_soft_neighbours,
    mean_field_sweep,
    total_agreement,
)
from bayesbic.kernels.potts_softmax import LOWEST, exponentiate, log_product
from bayesbic.kernels.random import Stream

MOST_CLASSES = 127  # labels are int8 in a model
DRAW_ROUNDS = 150


@dataclass(frozen=True)
class Evidence:
    """Class-by-site weights, scaled so that each site's largest is 1."""

    table: np.ndarray
    log_scale: float = 0.0  # the sum over columns of the logs taken out

    @classmethod
    def from_logs(cls, logs: np.ndarray) -> "Evidence":
        """Take over a C-ordered table of logs, which is overwritten."""
        return cls(logs, exponentiate(logs, True))

    @classmethod
    def none(cls, k: int) -> "Evidence":
        return cls(np.ones((k, 1)))

    def log_likelihood(self, labels: np.ndarray) -> float:
        """The sum of the logs that these labels pick."""
        return self.log_scale + log_product(self.table, labels)

    @cached_property
    def logs(self) -> np.ndarray:
        with np.errstate(divide="ignore"):
            return np.log(self.table)


@dataclass(frozen=True)
class Potentials:
    """A field's parameters: one ``alpha`` a class, and ``strength`` times a symmetric matrix."""

    alpha: np.ndarray
    coupling: np.ndarray
    strength: float = 1.0

    @property
    def matrix(self) -> np.ndarray:
        return self.strength * self.coupling

    @cached_property
    def diagonal(self) -> np.ndarray | None:
        """The coupling's diagonal, if that is all there is to it."""
        diagonal = self.coupling.diagonal()
        alone = np.count_nonzero(self.coupling) == np.count_nonzero(diagonal)
        return diagonal if alone else None

    @property
    def attracts(self) -> bool:
        """Whether only equal neighbours gain, and in every class alike, as Swendsen–Wang needs."""
        return self.diagonal is not None and not np.ptp(self.diagonal) and self.matrix[0, 0] >= 0


class Field:
    """The sweeps and sums of a field with ``k`` classes on ``graph``. Threads may share one."""

    def __init__(self, graph: Graph, k: int) -> None:
        self.graph, self.k, self.n_sites = graph, k, graph.n_sites
        # Unsigned indices spare the kernels a test for negative ones.
        self._links: tuple[np.ndarray, np.ndarray] = (
            graph.indptr.view(np.uint64),
            graph.indices.view(np.uint32),
        )
        self._weights, self._classes = graph.weights, (0,) * k
        self._equal_weights = graph.n_edges > 0 and np.ptp(graph.weights) == 0
        self._bits = max(int(graph.degrees.max(initial=1)).bit_length(), 1)

    @cached_property
    def _edges(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        source, target, weight = self.graph.edges()
        weight = weight[:1].copy() if self._equal_weights else weight
        return source.view(np.uint32), target.view(np.uint32), weight

    @cached_property
    def total_weight(self) -> float:
        return float(self._weights.sum() / 2)

    @cached_property
    def mean_weight(self) -> float:
        return self.total_weight / self.graph.n_edges if self.graph.n_edges else 1.0

    @cached_property
    def mean_degree(self) -> float:
        """The weight of a site's edges, on average over the sites that have any."""
        return 2 * self.total_weight / max(int(np.count_nonzero(self.graph.degrees)), 1)

    def gibbs(
        self,
        labels: np.ndarray,
        potentials: Potentials,
        evidence: Evidence,
        stream: Stream,
        sweeps: int = 1,
    ) -> np.ndarray:
        """Redraw every label in place. Returns, a sweep, the change in ``S`` and the drift."""
        trace = np.empty((sweeps, 2))
        alpha, strength = potentials.alpha, float(potentials.strength)
        state = evidence.table, labels, stream, trace
        if self._equal_weights and self._bits * self.k <= 64 and potentials.diagonal is not None:
            diagonal = self._weights[0] * potentials.diagonal
            if np.abs(np.abs(alpha) + np.abs(strength * diagonal) * 2**self._bits).max() < -LOWEST:
                counting_sweeps(
                    self._classes, *self._links, self._bits, alpha, diagonal, strength, *state
                )
                return trace
        general_sweeps(
            self._classes, *self._links, self._weights, alpha, potentials.coupling, strength, *state
        )
        return trace

    def swendsen_wang(
        self, labels: np.ndarray, potentials: Potentials, evidence: Evidence, stream: Stream
    ) -> None:
        """Relabel random clusters in place. Does nothing unless the potentials attract."""
        if not potentials.attracts or self.graph.n_edges == 0:
            return
        cluster = np.empty(self.n_sites, np.uint32)
        attraction = float(potentials.matrix[0, 0])
        count = bond_clusters(*self._edges, attraction, labels, stream, cluster)
        logs = evidence.logs
        if potentials.alpha.any():
            logs = logs + potentials.alpha[:, None]
        elif logs.shape[1] == 1 and not logs.any():
            logs = np.empty((self.k, 0))
        relabel_clusters(cluster, count, self.k, logs, labels, stream)

    def draw(self, potentials: Potentials, evidence: Evidence, stream: Stream) -> np.ndarray:
        """Labels from the end of a chain, long enough for all but a field at its transition."""
        labels = np.zeros(self.n_sites, np.uint8)
        self.gibbs(labels, Potentials(potentials.alpha, potentials.coupling, 0.0), evidence, stream)
        for _ in range(DRAW_ROUNDS if self.graph.n_edges and potentials.matrix.any() else 0):
            self.swendsen_wang(labels, potentials, evidence, stream)
            self.gibbs(labels, potentials, evidence, stream, 1 if potentials.attracts else 3)
        return labels

    def log_scale(self, evidence: Evidence) -> float:
        """The sum over sites of the logs taken out of the evidence."""
        return evidence.log_scale * self.n_sites / evidence.table.shape[1]

    def mean_field(
        self, shares: np.ndarray, potentials: Potentials, evidence: Evidence, *, hard: bool = False
    ) -> float:
        """One mean-field sweep in place, or with ``hard`` one of conditional modes."""
        terms = potentials.alpha, potentials.matrix, evidence.table
        return mean_field_sweep(self._classes, *self._links, self._weights, *terms, shares, hard)

    def agreement(self, labels: np.ndarray, coupling: np.ndarray) -> float:
        """``S(z)``."""
        return total_agreement(*self._edges, coupling, labels)

    def neighbour_counts(self, state: np.ndarray) -> np.ndarray:
        """The weight of each site's neighbours in each class, from labels or from shares."""
        counts = np.zeros((self.k if state.ndim == 1 else len(state), self.n_sites))
        count = count_neighbours if state.ndim == 1 else count_soft_neighbours
        count(*self._links, self._weights, state, counts)
        return counts


def one_hot(labels: np.ndarray, k: int) -> np.ndarray:
    """The class-by-site shares of known labels."""
    return (labels == np.arange(k, dtype=np.uint8)[:, None]).astype(float)


def likeliest(table: np.ndarray) -> np.ndarray:
    """The label with the largest entry at each site."""
    labels, best = np.zeros(table.shape[1], np.uint8), table[0].copy()
    for label, row in enumerate(table[1:], 1):  # argmax down the rows is several times slower
        np.maximum(labels, (row > best) * np.uint8(label), out=labels)
        np.maximum(best, row, out=best)
    return labels
