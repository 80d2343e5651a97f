"""One chain's noise: a variance for each row, the tails, and the cells' private weights."""

from __future__ import annotations

import math

import numpy as np

from bayesbic.inference.fabia.layout import Layout
from bayesbic.inference.wiring import Values
from bayesbic.kernels.fabia.noise import draw_precisions, tail_penalty
from bayesbic.kernels.fabia.quadratic import Floats
from bayesbic.kernels.random import Stream

# 1/ν plus this has a logarithm that is about as well known for light tails as for heavy.
_TAIL_OFFSET = 0.1


class Noise:
    """Student-t noise in the rows' own units."""

    def __init__(self, layout: Layout, owns_variance: bool, owns_nu: bool) -> None:
        self.layout = layout
        self.owns_variance, self.owns_nu = owns_variance, owns_nu
        self.counts, self.column_counts = layout.seen.sum(axis=1), layout.seen.sum(axis=0)
        self.variance, self.nu = np.ones(len(self.counts)), 20.0
        self.variance_prior = np.full((3, len(self.counts)), np.nan)
        self.residual, self.precision, self.weighted = np.zeros((3, *layout.data.shape))
        self.log_likelihood = 0.0

    def absorb(self, values: Values, everything: bool) -> None:
        """Read the priors and what is not owned; with `everything`, what is owned too."""
        terms, square = self.layout.terms, self.layout.unit**2
        self.column_precision = terms.column_noise(values) ** -2.0
        self._of_columns = 0.5 * float(self.column_counts @ np.log(self.column_precision))
        if self.owns_variance:
            self.variance_prior = self.layout.variance_prior(values)
        if self.owns_nu:
            self.nu_prior = [float(parameter(values)) for parameter in terms.nu.parameters]
        if everything or not self.owns_variance:
            self.variance = terms.variance(values) / square
        if everything or not self.owns_nu:
            self.nu = float(terms.nu(values))

    def export(self) -> Values:
        """The owned variables."""
        terms = self.layout.terms
        variance = {terms.variance.name: self.variance * self.layout.unit**2}
        nu = {terms.nu.name: np.array(self.nu)}
        return (variance if self.owns_variance else {}) | (nu if self.owns_nu else {})

    def refit(self, rows: Floats, columns: Floats) -> None:
        """Take the residual of a new product, and its log-likelihood."""
        np.matmul(rows.T, columns, out=self.residual)
        np.subtract(self.layout.data, self.residual, out=self.residual)
        self.residual *= self.layout.seen
        self.log_likelihood = self._log_likelihood(self.residual, self.nu, self.variance)

    def draw_precisions(self, rng: np.random.Generator, stream: Stream) -> None:
        """Draw the weights and then the variances."""
        if self.nu < math.inf:
            rng.standard_normal(out=self.precision)
        draw_precisions(
            stream,
            self.layout.data,
            self.residual,
            self.layout.seen,
            self.nu,
            self.variance_prior,
            self.variance,
            self.column_precision,
            self.precision,
            self.weighted,
        )

    def draw_tails(self, rng: np.random.Generator) -> None:
        """Metropolis steps for ν, with the weights integrated out. Draw those next.

        Heavier tails trade against smaller variances, so each moves along, keeping above its floor.
        """
        for _ in range(2 if self.owns_nu else 0):
            stride = min(5 * 10 ** (0.7 * rng.random()) / math.sqrt(self.counts.sum()), 1.0)
            log_ratio = stride * rng.standard_normal()
            inverse = (1 / self.nu + _TAIL_OFFSET) * math.exp(log_ratio) - _TAIL_OFFSET
            if inverse <= 0:
                continue
            nu, variance, (shape, scale) = 1 / inverse, self.variance, self.nu_prior
            log_ratio += (shape + 1) * math.log(nu / self.nu) - (nu - self.nu) / scale
            if self.owns_variance:
                shrink = ((1 + inverse) / (1 + 1 / self.nu)) ** 2
                shapes, scales, floors = self.variance_prior
                variance = floors + (variance - floors) / shrink
                log_ratio -= (shapes + 1) @ np.log(variance / self.variance)
                log_ratio -= scales @ (1 / variance - 1 / self.variance)
                log_ratio -= len(variance) * math.log(shrink)
            proposed = self._log_likelihood(self.residual, nu, variance)
            if -rng.exponential() < log_ratio + proposed - self.log_likelihood:
                self.nu, self.variance, self.log_likelihood = nu, variance, proposed

    def best_fit(self, residual: Floats) -> float:
        """The log density of a residual, at about the variances that suit it best."""
        variance, (shape, scale, floor) = self.variance, self.variance_prior
        squares = residual**2 * self.column_precision
        if not self.owns_variance:
            return self._log_likelihood(residual, self.nu, variance)
        for _ in range(3):
            weighted = (1 + 1 / self.nu) * squares / (1 + squares / (self.nu * variance[:, None]))
            variance = (2 * scale + weighted.sum(axis=1)) / (2 * shape + self.counts)
            variance = np.maximum(variance, floor)
        log_prior = -(shape * np.log(variance) + scale / variance).sum()
        return self._log_likelihood(residual, self.nu, variance) + log_prior

    def predictive_variance(self) -> Floats:
        """Each row's, in a typical column. Tails too heavy to have one count as ν = 2.5."""
        return self.variance * self.layout.unit**2 / (1 - 2 / max(self.nu, 2.5))

    def _log_likelihood(self, residual: Floats, nu: float, variance: Floats) -> float:
        scales = -0.5 * float(self.counts @ np.log(math.pi * variance * self.layout.unit**2))
        scales += self._of_columns
        if math.isinf(nu):
            squares = (1 / variance) @ residual**2 @ self.column_precision
            return scales - 0.5 * (self.counts.sum() * math.log(2) + squares)
        each = math.lgamma((nu + 1) / 2) - math.lgamma(nu / 2) - 0.5 * math.log(nu)
        penalty = tail_penalty(residual, variance, self.column_precision, nu)
        return scales + self.counts.sum() * each - (nu + 1) / 2 * penalty
