"""Multinomial, Poisson and negative binomial emissions, with gaps."""

from __future__ import annotations

import copy
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np
from scipy.optimize import linear_sum_assignment
from scipy.special import digamma, gammaln, xlogy

from bayesbic.inference.fields.emission import Emission, Statistics, weighted_moments

SHAPE_RANGE = (1e-3, 1e5)  # of an estimate; at the top the counts are Poisson
_PSEUDO_COUNT = 1e-3  # so that no estimate rules a class out for good
_FIRST_SHAPE = 5.0


@dataclass(frozen=True)
class Rates:
    """Each class's mean counts for one unit of exposure, and each variable's shape if any."""

    rates: np.ndarray
    shape: np.ndarray | None = None


class Counts(Emission):
    """Counts, as sites by variables, with NaN in the gaps. `rates`, if set, are held fixed."""

    name: str

    def __init__(self, data: np.ndarray, k: int, exposure: np.ndarray) -> None:
        self.k, self.p = k, data.shape[1]
        self.rates: np.ndarray | None = None
        self._hold(data, exposure)
        self.overall = (self.counts.sum(axis=1) + 0.5) / (self.seen @ exposure + 1e-9)

    def _hold(self, data: np.ndarray, exposure: np.ndarray) -> None:
        self.data, self.exposure, self.n_sites = data, exposure, len(data)
        self.seen = np.ascontiguousarray(~np.isnan(data.T), float)
        self.counts = np.ascontiguousarray(np.nan_to_num(data.T))
        self.gap_sites, self.gap_variables = np.nonzero(np.isnan(data))
        self.has_gaps = len(self.gap_sites) > 0
        self.n_observed = int(np.count_nonzero(self.seen.any(axis=0) & (exposure > 0)))
        # What the log-density holds whatever the class.
        self.constant = xlogy(self.counts.sum(axis=0), exposure)
        self.constant -= gammaln(self.counts + 1).sum(axis=0)

    def subset(self, sites: np.ndarray) -> Self:
        other = copy.copy(self)
        other._hold(self.data[sites], self.exposure[sites])
        return other

    def features(self) -> np.ndarray:
        # Square roots even out the noise, and a site with little exposure stays near the centre.
        roots, effort = np.sqrt(self.counts), np.sqrt(self.exposure) * self.seen
        slopes = (roots * effort).sum(axis=1) / ((effort**2).sum(axis=1) + 1e-300)
        return roots - slopes[:, None] * effort

    def cost(self) -> float:
        each = 3 * self.k + 0.25 * (1 + self.has_gaps) * self.k * self.p
        return self.n_sites * each + 60 * len(self.gap_sites) + 30 * self.k * self.p + 5e4

    def n_parameters(self, parameters: Rates) -> int:
        return self.k * self.p if self.rates is None else 0

    def maximise(self, statistics: Statistics, previous: Rates | None) -> Rates:
        if self.rates is not None:
            return Rates(self.rates)
        counts, exposures = statistics[:2]
        return Rates((counts + _PSEUDO_COUNT) / (exposures + _PSEUDO_COUNT / self.overall))

    def class_order(self, parameters: Rates | None, weights: np.ndarray) -> np.ndarray:
        if self.rates is None:
            return np.arange(self.k)
        fits = self.log_density(Rates(self.rates, np.full(self.p, _FIRST_SHAPE))) @ weights.T
        return linear_sum_assignment(fits, maximize=True)[1]

    def describe(self, parameters: Rates) -> dict[str, Any]:
        return {"emission": self.name}

    def profiles(self, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """At the mean exposure, with each site counted by its own."""
        relative = self.exposure / self.exposure.mean()
        return weighted_moments(self.data / relative.clip(1e-300)[:, None], weights * relative)

    def gap_moments(self, parameters: Rates) -> tuple[np.ndarray, np.ndarray]:
        """Each gap's mean and variance, as classes by gaps. These are Poisson's."""
        mean = parameters.rates[:, self.gap_variables] * self.exposure[self.gap_sites]
        return mean, mean

    def predict_gaps(self, parameters: Rates, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        (mean, variance), weights = self.gap_moments(parameters), weights[:, self.gap_sites]
        pooled = (weights * mean).sum(axis=0)
        return pooled, (weights * (variance + (mean - pooled) ** 2)).sum(axis=0)

    def _kernel(self, parameters: Rates) -> np.ndarray:
        return np.log(parameters.rates + 1e-300) @ self.counts + self.constant

    def _seen_rates(self, parameters: Rates) -> np.ndarray:
        """Each class's rates summed over the variables that each site counted."""
        rates = parameters.rates
        return rates @ self.seen if self.has_gaps else rates.sum(axis=1, keepdims=True)


class Poisson(Counts):
    name = "poisson"

    def log_density(self, parameters: Rates) -> np.ndarray:
        return self._kernel(parameters) - self._seen_rates(parameters) * self.exposure

    def statistics(self, parameters: Rates | None, weights: np.ndarray) -> Statistics:
        exposed = weights * self.exposure
        exposures = exposed @ self.seen.T if self.has_gaps else exposed.sum(axis=1, keepdims=True)
        return weights @ self.counts.T, exposures


class Multinomial(Counts):
    """The exposure is the site's total, and the rates sum to 1."""

    name = "multinomial"

    def _hold(self, data: np.ndarray, exposure: np.ndarray) -> None:
        super()._hold(data, exposure)
        self.constant += gammaln(exposure + 1) - xlogy(exposure, exposure)

    def log_density(self, parameters: Rates) -> np.ndarray:
        table = self._kernel(parameters)
        if self.has_gaps:
            table -= self.exposure * np.log(self._seen_rates(parameters) + 1e-300)
        return table

    def statistics(self, parameters: Rates | None, weights: np.ndarray) -> Statistics:
        counts = weights @ self.counts.T
        if self.has_gaps:  # add what the gaps are expected to hold
            parameters = parameters or Rates(self.overall[None] / self.overall.sum())
            effort = weights * self.exposure / (self._seen_rates(parameters) + 1e-300)
            counts += parameters.rates * (effort @ (1 - self.seen).T)
        return (counts,)

    def maximise(self, statistics: Statistics, previous: Rates | None) -> Rates:
        counts = statistics[0] + _PSEUDO_COUNT
        return Rates(counts / counts.sum(axis=1)[:, None] if self.rates is None else self.rates)

    def n_parameters(self, parameters: Rates) -> int:
        return self.k * (self.p - 1) if self.rates is None else 0

    def gap_moments(self, parameters: Rates) -> tuple[np.ndarray, np.ndarray]:
        # A gap is negative binomial: what comes up while the counted individuals do.
        totals = self.exposure[self.gap_sites]
        counted = (parameters.rates @ self.seen)[:, self.gap_sites] + 1e-300
        mean = totals * parameters.rates[:, self.gap_variables] / counted
        return mean, mean + mean**2 / totals.clip(1)


class NegativeBinomial(Counts):
    """Classes share each variable's `shape`. If that is set, it is held fixed."""

    name = "negative-binomial"
    shape: np.ndarray | None = None

    def _hold(self, data: np.ndarray, exposure: np.ndarray) -> None:
        super()._hold(data, exposure)
        vars(self).pop("_levels", None)
        # One column serves all sites if their exposures are equal, which spares most logarithms.
        self.efforts = exposure if np.ptp(exposure) else exposure[:1]

    @cached_property
    def _levels(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The distinct (variable, count) pairs, and which one each cell holds."""
        keys = self.counts.astype(np.int64) * self.p + np.arange(self.p)[:, None]
        distinct, which = np.unique(keys, return_inverse=True)
        return distinct % self.p, distinct // self.p, which.reshape(keys.shape)

    def rising(self, function: Any, shape: np.ndarray) -> np.ndarray:
        """``function(count + shape) - function(shape)`` in every cell."""
        variables, counts, which = self._levels
        return (function(counts + shape[variables]) - function(shape[variables]))[which]

    def cost(self) -> float:
        each = 40 + self.k * (1 if len(self.efforts) == 1 else 6)
        return super().cost() + self.n_sites * self.p * each

    def log_density(self, parameters: Rates) -> np.ndarray:
        assert parameters.shape is not None
        shape, table = parameters.shape, self._kernel(parameters)
        table += self.rising(gammaln, shape).sum(axis=0) + xlogy(shape, shape) @ self.seen
        powers = self.counts + shape[:, None] * self.seen
        if len(self.efforts) == 1:
            return table - np.log(shape + parameters.rates * self.efforts) @ powers
        for row, rates in zip(table, parameters.rates, strict=True):
            row -= np.einsum(
                "ji,ji->i", powers, np.log(shape[:, None] + np.outer(rates, self.efforts))
            )
        return table

    def statistics(self, parameters: Rates | None, weights: np.ndarray) -> Statistics:
        """Weighted least squares for the rates, and a scoring step for the log shapes."""
        if parameters is None:
            first = np.full(self.p, np.log(_FIRST_SHAPE))
            sums = weights @ self.counts.T, (weights * self.exposure) @ self.seen.T
            return *sums, first, np.ones(self.p)
        assert parameters.shape is not None
        shape, (counts, exposures) = parameters.shape, np.empty((2, self.k, self.p))
        score = self.rising(digamma, shape) @ weights.sum(axis=0)
        information = np.full(self.p, 1e-9)
        for c, (weight, rates) in enumerate(zip(weights, parameters.rates, strict=True)):
            damping = 1 / (1 + np.outer(rates / shape, self.efforts))
            counts[c] = (damping * self.counts) @ weight
            exposures[c] = (damping * self.seen) @ (weight * self.exposure)
            score += (np.log(damping) * self.seen) @ weight
            score += (rates * exposures[c] - counts[c]) / shape
            information += ((1 - damping) ** 2 * self.seen) @ weight
        target = np.log(shape) + (shape * score / information).clip(-1, 1)
        return counts, exposures, information * target, information

    def maximise(self, statistics: Statistics, previous: Rates | None) -> Rates:
        shape = np.exp(statistics[2] / statistics[3]).clip(*SHAPE_RANGE)
        rates = super().maximise(statistics, previous).rates
        return Rates(rates, shape if self.shape is None else self.shape)

    def n_parameters(self, parameters: Rates) -> int:
        return super().n_parameters(parameters) + (self.p if self.shape is None else 0)

    def gap_moments(self, parameters: Rates) -> tuple[np.ndarray, np.ndarray]:
        assert parameters.shape is not None
        mean = super().gap_moments(parameters)[0]
        return mean, mean + mean**2 / parameters.shape[self.gap_variables]
