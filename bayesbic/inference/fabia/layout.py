"""A factor model's graph, recast as one product in each row's own unit.

Baselines and covariates become further terms of the product, with one side known. The terms are
the K factors, the row baseline (against ones), the slopes (against the covariates), and last the
column baseline (against the rows' reciprocal units).
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pymc as pm

from bayesbic.distributions.noise import FlooredVariance
from bayesbic.errors import InputError
from bayesbic.inference.bicluster_criteria import count_column_levels
from bayesbic.inference.fabia.pilot import Pilot, row_medians, run_pilot
from bayesbic.inference.wiring import Term, Values
from bayesbic.kernels.fabia.quadratic import Floats, Ints

VARIANCE_PRIORS = (FlooredVariance, pm.InverseGamma)  # those with an exact update


class Terms(NamedTuple):
    """The parameters of `Factorised`."""

    loadings: Term
    scores: Term
    on: Term
    unit: Term
    row_baseline: Term
    column_baseline: Term
    slopes: Term
    covariates: Term
    variance: Term
    column_noise: Term
    nu: Term
    seen: Term


@dataclass(frozen=True)
class Linear:
    """A baseline or the slopes: where it stands among the terms, and how it is scaled there."""

    term: Term
    places: Ints
    origin: Floats | float
    unit: Floats | float

    def inward(self, value: Floats) -> Floats:
        """From the data's units."""
        return (value - self.origin) / self.unit

    def outward(self, terms: Floats) -> Floats:
        """To the data's units, from all of a side's terms."""
        value = terms[self.places] * self.unit + self.origin
        return value[0] if self.term.tensor.ndim == 1 else value

    def normal_prior(self, values: Values) -> tuple[Floats, Floats]:
        """The mean and precision of its normal prior, in the inner units."""
        mean, sd = (parameter(values) for parameter in self.term.parameters)
        return self.inward(mean), (self.unit / sd) ** 2


class Layout:
    """What every chain, or the optimiser, reads and never writes."""

    def __init__(self, observed: Term) -> None:
        self.terms = terms = Terms(*observed.parameters)
        if not (terms.unit.is_constant and terms.covariates.is_constant):
            raise InputError("a factor model's units and covariates must be fixed numbers")
        self.seen = np.array(terms.seen({}), bool, order="C")
        self.unit = np.array(terms.unit({}), float)
        self.raw = observed.wiring.data(observed)
        self.origin = row_medians(self.raw, self.seen)
        scaled = (self.raw - self.origin[:, None]) / self.unit[:, None]
        self.data = np.ascontiguousarray(np.where(self.seen, scaled, 0.0))
        self.design = np.vstack([np.ones(self.seen.shape[1]), terms.covariates({})])
        self.design_inverse = np.linalg.pinv(self.design)
        self.k = k = len(observed.wiring.model.coords["layer"])
        self.known = np.arange(k, k + len(self.design) + 1)
        self.row_parts = [Linear(terms.row_baseline, self.known[:1], self.origin, self.unit)]
        if len(self.design) > 1:
            self.row_parts.append(Linear(terms.slopes, self.known[1:-1], 0.0, self.unit))
        self.column_parts = [Linear(terms.column_baseline, self.known[-1:], 0.0, 1.0)]

    def blank(self) -> tuple[Floats, Floats]:
        """Both sides' terms, zero but for those that are known."""
        rows, columns = (np.zeros((self.known[-1] + 1, n)) for n in self.seen.shape)
        rows[-1] = 1 / self.unit
        columns[self.known[:-1]] = self.design
        return rows, columns

    def count_parameters(self, factors: int) -> int:
        """The likelihood's, with this many factors: their values, the baselines and the noise."""
        n, m = self.seen.shape
        of_noise = count_column_levels(self.terms.column_noise) + (not self.terms.nu.is_constant)
        return (factors + 1) * (n + m - 1) + n * len(self.design) + of_noise

    def variance_prior(self, values: Values) -> Floats:
        """The shape, scale and floor of one of `VARIANCE_PRIORS`, in each row's own unit."""
        prior = np.zeros((3, len(self.unit)))
        for line, parameter in zip(prior, self.terms.variance.parameters, strict=False):
            line[:] = parameter(values)
        prior[1:] /= self.unit**2
        return prior

    def pilot(self) -> Pilot:
        """The robust low-rank fit from which starts are made."""
        term = self.terms.column_noise
        levels = term({}) if term.is_constant else np.ones(self.seen.shape[1])
        return run_pilot(self.raw, self.seen, self.design, self.k, levels)

    def baselines(self, pilot: Pilot, loadings: Floats, scores: Floats) -> tuple[Floats, Floats]:
        """The rows' and the columns' own terms that best complete these factors."""
        left = (pilot.filled - self.origin[:, None]) / self.unit[:, None] - loadings.T @ scores
        level = 1 / self.unit
        of_columns = level @ left / (level @ level)
        of_columns -= of_columns @ self.design_inverse @ self.design
        return (left @ self.design_inverse).T, of_columns
