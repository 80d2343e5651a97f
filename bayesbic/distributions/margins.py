"""From recorded values to scores, for variables that are not Gaussian within a class.

A recorded value stands for the interval that rounds to it. A rising curve takes that interval to
one of scores, and it is the scores that follow a class's distribution. Values beyond the fences
are outliers: they follow a Pareto tail that all classes share, and have no score.
"""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import asdict, dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from scipy.special import ndtri, softmax

from bayesbic.errors import InputError

_GRID = np.sinh(np.linspace(-16, 16, 641))  # about a bend, out to millions of its widths
_NODES = np.arange(-3.75, 4, 0.5)  # evenly spaced, as an inverse curve is flat at each jump
_MASSES = softmax(-(_NODES**2) / 2)
_CUTS = -np.cos(np.linspace(0, np.pi, 33)) / 2  # across a jump, closest where it is steepest
_EXTREME = 1e-4  # of the ranks, where a jump at either end stops
_FINEST = 1e-7  # of the range: the width over which an unrounded value's slope is taken


class Scores(NamedTuple):
    """Sites by variables."""

    values: np.ndarray  # the mean score over each cell's interval; NaN in gaps and at outliers
    variances: np.ndarray  # of the score over that interval
    log_factors: np.ndarray  # what each cell adds to its site's log-density, whatever the class


class Pieces(NamedTuple):
    """Parts of the intervals of distinct values, over which the curve is taken as straight."""

    owners: np.ndarray  # which value's each is
    masses: np.ndarray  # its share of that value's interval
    lower: np.ndarray  # the curve's terms at its two ends
    upper: np.ndarray


@dataclass(frozen=True)
class Margin:
    """One variable's curve: a line, plus bends that are inverse hyperbolic sines, plus jumps.

    A jump lies within the interval of a value that many cells share, and has the shape of the
    Gaussian's quantiles over those cells' ranks. `low` and `high` are the extremes of the values
    that the curve was fitted to, outliers aside.
    """

    low: float
    high: float
    step: float = 0.0  # of the rounding
    fences: tuple[float, float] | None = None
    outlier_share: float = 0.0
    offset: float = 0.0
    slope: float = 1.0
    bends: tuple[tuple[float, float, float], ...] = ()  # centre, width, weight
    jumps: tuple[tuple[float, float, float, float], ...] = ()  # value, first and last rank, weight
    n_parameters: int = 0

    @property
    def width(self) -> float:
        """Of the interval that a value stands for."""
        return max(self.step, _FINEST * (self.high - self.low))

    @property
    def is_curved(self) -> bool:
        return bool(self.bends or self.jumps)

    def is_outlier(self, values: np.ndarray) -> np.ndarray:
        lower, upper = self.fences or (-np.inf, np.inf)
        return (values < lower) | (values > upper)

    def terms(self, values: np.ndarray, shift: Any = 0.0) -> np.ndarray:
        """The line, each bend and each jump at unit weight, at ``values + shift``."""
        found = [values - self.low + shift]
        found += [np.arcsinh((values - at + shift) / width) for at, width, _ in self.bends]
        for at, first, last, _ in self.jumps:
            ranks = np.clip([first, last], _EXTREME, 1 - _EXTREME)
            found.append(ndtri(np.interp((values - at + shift) / self.width, [-0.5, 0.5], ranks)))
        return np.array(found)

    def curve(self, terms: np.ndarray) -> np.ndarray:
        weights = [self.slope, *(term[-1] for term in (*self.bends, *self.jumps))]
        return self.low + self.offset + weights @ terms

    def pieces(self, levels: np.ndarray) -> Pieces:
        is_tied = np.isin(levels, [jump[0] for jump in self.jumps])
        whole, cut = np.flatnonzero(~is_tied), np.flatnonzero(is_tied)
        owners = np.append(whole, cut.repeat(len(_CUTS) - 1))
        left = np.append(np.full(len(whole), -0.5), np.tile(_CUTS[:-1], len(cut)))
        right = np.append(np.full(len(whole), 0.5), np.tile(_CUTS[1:], len(cut)))
        ends = (self.terms(levels[owners], end * self.width) for end in (left, right))
        return Pieces(owners, right - left, *ends)

    def scores(self, values: np.ndarray) -> Scores:
        levels, which = np.unique(values, return_inverse=True)
        owners, masses, *ends = self.pieces(levels)
        (lower, upper), widths = map(self.curve, ends), masses * self.width
        rises, middles = np.maximum(upper - lower, self.slope * widths), (lower + upper) / 2
        means = np.bincount(owners, masses * middles)
        squares = (middles - means[owners]) ** 2 + rises**2 / 12
        middle, variances = means[which], np.bincount(owners, masses * squares)[which]
        logs = np.bincount(owners, masses * np.log(rises / widths))[which]
        if self.fences:
            outlying, radius = self.is_outlier(values), np.ptp(self.fences) / 2
            distance = values[outlying] - np.mean(self.fences)
            logs += np.log1p(-self.outlier_share)
            logs[outlying] = np.log(self.outlier_share * radius / 2) - 2 * np.log(abs(distance))
            middle[outlying] = np.nan
        variances = np.where(np.isnan(middle), 0.0, variances)
        return Scores(middle, variances, np.where(np.isnan(values), 0.0, logs))

    def values(self, scores: np.ndarray) -> np.ndarray:
        """The curve's inverse, not yet rounded. A curved one stays between `low` and `high`."""
        return np.interp(scores, *self._table) if self.is_curved else scores

    @cached_property
    def _table(self) -> tuple[np.ndarray, np.ndarray]:
        near = [centre + width * _GRID for centre, width, _ in self.bends]
        tied = [jump[0] for jump in self.jumps]
        # Just inside and just outside each jump, so that all of it leads back to the tied value.
        near += [at + self.width * np.array([-0.501, -0.499, 0.499, 0.501]) for at in tied]
        grid = np.unique(np.concatenate([[self.low, self.high], *near]).clip(self.low, self.high))
        scores = self.curve(self.terms(grid))
        for at in tied:
            grid[abs(grid - at) < self.width / 2] = at
        return scores, grid

    def draw(self, scores: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """Values as they would be recorded, with the odd outlier."""
        values = self.values(scores)
        if self.fences:
            outlying = rng.random(len(values)) < self.outlier_share
            reach = rng.choice([-1, 1], outlying.sum()) * (1 + rng.pareto(1, outlying.sum()))
            values[outlying] = np.mean(self.fences) + reach * np.ptp(self.fences) / 2
        if self.step:
            values = self.low + self.step * np.round((values - self.low) / self.step)
        for at, *_ in self.jumps:  # which rounding may have moved by a last digit
            values[abs(values - at) < self.width / 2] = at
        return values


@dataclass(frozen=True)
class Margins:
    """The margins of some variables, by position. The other variables are their own scores."""

    each: tuple[tuple[int, Margin], ...] = ()

    def __bool__(self) -> bool:
        return bool(self.each)

    def __repr__(self) -> str:  # PyTensor prints it with the operator
        return f"Margins({', '.join(str(at) for at, _ in self.each)})"

    @property
    def n_parameters(self) -> int:
        return sum(margin.n_parameters for _, margin in self.each)

    def scores(self, data: np.ndarray) -> Scores:
        found = Scores(np.array(data, float), np.zeros(data.shape), np.zeros(data.shape))
        for at, margin in self.each:
            for table, column in zip(found, margin.scores(data[:, at]), strict=True):
                table[:, at] = column
        return found

    def outliers(self, data: np.ndarray) -> np.ndarray:
        """Which cells lie beyond their variables' fences."""
        found = np.zeros(data.shape, bool)
        for at, margin in self.each:
            found[:, at] = margin.is_outlier(data[:, at])
        return found

    def middles(self, data: np.ndarray) -> np.ndarray:
        return self.scores(data).values if self else data

    def moments(
        self, means: np.ndarray, variances: np.ndarray, variables: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """The means and variances of values whose scores are Gaussian, outliers aside.

        `variables` says whose each score is.
        """
        means, variances = means.copy(), variances.copy()
        for at, margin in self.each:
            if margin.is_curved:
                own = np.flatnonzero(variables == at)
                spreads = np.sqrt(variances[own, None])
                values = margin.values(means[own, None] + spreads * _NODES)
                means[own] = values @ _MASSES
                variances[own] = (values - means[own, None]) ** 2 @ _MASSES
        return means, variances

    def draw(self, scores: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        values = scores.copy()
        for at, margin in self.each:
            values[:, at] = margin.draw(values[:, at], rng)
        return values

    def describe(self) -> dict[str, Any]:
        """As plain numbers, for a recipe."""
        return {str(at): asdict(margin) for at, margin in self.each}

    @classmethod
    def read(cls, description: Mapping[str, Any] | None) -> Margins:
        """From what `describe` gave."""

        def frozen(value: Any) -> Any:
            return tuple(map(frozen, value)) if isinstance(value, list | tuple) else value

        try:
            return cls(
                tuple(
                    (int(at), Margin(**{name: frozen(v) for name, v in fields.items()}))
                    for at, fields in (description or {}).items()
                )
            )
        except (AttributeError, TypeError, ValueError):
            raise InputError("margins takes what an earlier model's pilot chose") from None


NO_MARGINS = Margins()
