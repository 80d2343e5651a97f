"""One chain's plaid layers, and the operations on them that starts and searches need."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from bayesbic.inference.scales import Scales
from bayesbic.kernels.plaid.state import Floats, Layers, Noise, Side, Work
from bayesbic.kernels.plaid.sums import total_up, weigh

type Mask = NDArray[np.bool_]

_CLIP = 3.0
_LOW_FLOOR = 0.2  # of the noise
_PER_LAYER = ("member", "probability", "effect", "share", "spread")


@dataclass(frozen=True)
class Saved:
    """A copy of one layer, and of the baselines that were fitted beside it."""

    k: int
    on: bool
    mu: float
    sides: tuple[list[Any], list[Any]]
    baselines: list[Floats]


class PlaidState:
    """The arrays that the kernels work on. It starts with no layer on and every variable held."""

    def __init__(self, data: Floats, seen: Mask, n_layers: int, scales: Scales) -> None:
        self.data, self.seen, self.scales = data, seen, scales
        self.rows, self.columns = _side(data.T, seen.T, n_layers), _side(data, seen, n_layers)
        self.sides = self.rows, self.columns
        self.works = _work(len(data)), _work(data.shape[1])
        self.layers = Layers(
            on=np.zeros(n_layers, "i1"),
            on_log_odds=np.zeros(n_layers),
            mu=np.zeros(n_layers),
            mu_mean=np.zeros(n_layers),
            mu_width=np.zeros(n_layers),
            mu_avoids_zero=np.zeros(n_layers, "i1"),
        )
        self._held: list[Floats] = []
        self.noise = Noise(
            level=np.array([scales.noise, 10.0]),
            level_prior=np.zeros((2, 2)),
            outlier_share=np.array([0.01]),
            outlier_prior=np.zeros(4),
            rows_free=np.zeros(1, "i1"),
            least_variance=np.full(len(data), scales.least_noise**2),
            by_floor=np.arange(len(data)),
            n_integrated=np.array([len(data)]),
            counts=seen.sum(axis=1, dtype=float),
            squares=np.zeros(len(data)),
        )
        self.rows.precision[:] = scales.noise**-2
        self.rows.baseline[:], self.columns.baseline[:] = scales.rows, scales.columns

    @property
    def active(self) -> list[int]:
        """The layers that are on."""
        return np.flatnonzero(self.layers.on).tolist()

    def facing(self, side: int) -> tuple[Side, Side, Layers, Work]:
        """The kernels' first arguments, for the rows (0) or the columns (1)."""
        return self.sides[side], self.sides[1 - side], self.layers, self.works[side]

    def set_floors(self, floors: Floats) -> None:
        """Keep each row's noise above these levels."""
        noise, floors = self.noise, np.maximum(floors, self.scales.least_noise)
        noise.least_variance[:] = floors**2
        noise.by_floor[:] = np.argsort(noise.least_variance, kind="stable")
        is_low = floors.min() < _LOW_FLOOR * self.scales.noise
        noise.n_integrated[0] = is_low * np.sum(noise.least_variance == noise.least_variance.min())

    def total_up(self, side: int) -> None:
        """Refresh one side's totals."""
        total_up(self.sides[side], self.sides[1 - side], self.works[side])

    def weigh(self, side: int, k: int) -> Work:
        """Refresh the totals, and weigh each item's membership of layer k."""
        self.total_up(side)
        weigh(*self.facing(side), k)
        return self.works[side]

    def members(self, k: int) -> tuple[NDArray[np.intp], NDArray[np.intp]]:
        """The positions of a layer's rows and columns."""
        return np.flatnonzero(self.rows.member[k]), np.flatnonzero(self.columns.member[k])

    def effects_cost(self, k: int) -> float:
        """Roughly the log of how much the data narrow a layer's effects: their Occam factor."""
        rows, columns = self.members(k)
        own, other = self.rows.precision[rows], self.columns.precision[columns]
        of_rows = np.log1p(other.sum() * own * self.rows.spread[k] ** 2).sum()
        of_columns = np.log1p(own.sum() * other * self.columns.spread[k] ** 2).sum()
        return float(of_rows + of_columns) / 2

    def switch(self, k: int, on: bool) -> None:
        """Turn a layer on or off, and keep the residual right."""
        if self.layers.on[k] != on:
            rows, columns = self.members(k)
            height = self.rows.effect[k, rows, None] + self.columns.effect[k, columns]
            change = (height + self.layers.mu[k]) * (-1 if on else 1)
            self.columns.excess[np.ix_(rows, columns)] += change
            self.rows.excess[np.ix_(columns, rows)] += change.T
            self.layers.on[k] = on

    def recompute_residual(self) -> None:
        """After the layers were written to directly."""
        self.columns.excess[:], self.rows.excess[:] = self.data, self.data.T
        active, self.layers.on[:] = self.active, 0
        for k in active:
            self.switch(k, True)

    def hold_spreads(self) -> None:
        """Keep layers nearly flat, since one that may bend swallows those not yet found."""
        self._held = [side.spread_prior.copy() for side in self.sides]
        for side in self.sides:
            free = side.spread_prior[:, 1] > 0
            side.spread[free] = np.exp(side.spread_prior[free, 0]) / 2
            side.spread_prior[:, 1] = 0.0

    def release_spreads(self) -> None:
        """Undo `hold_spreads`."""
        for side, prior in zip(self.sides, self._held, strict=True):
            side.spread_prior[:] = prior

    def plant(self, k: int, rows: Mask, columns: Mask) -> None:
        """Put a flat layer in slot k, at the residual's median over its cells."""
        self.switch(k, False)
        for side, members in zip(self.sides, (rows, columns), strict=True):
            side.member[k] = side.probability[k] = members
            side.effect[k] = side.effect_mean[k]
            if side.share_prior[k, 0]:
                low, high = side.share_prior[k, 2:]
                side.share[k] = low + (high - low) * np.clip(members.mean() / high, 1e-3, 0.99)
            if side.spread_prior[k, 1]:
                side.spread[k] = np.exp(side.spread_prior[k, 0])
        if self.layers.mu_width[k]:
            cells = np.ix_(rows, columns)
            residual = self.columns.excess[cells] - self.columns.baseline[columns]
            residual = (residual - self.rows.baseline[rows, None])[self.seen[cells]]
            self.layers.mu[k] = np.median(residual) if residual.size else 0.0
        self.switch(k, True)

    def save(self, k: int) -> Saved:
        """Copy a layer."""
        rows, columns = ([getattr(s, name)[k].copy() for name in _PER_LAYER] for s in self.sides)
        baselines = [side.baseline.copy() for side in self.sides]
        return Saved(k, bool(self.layers.on[k]), self.layers.mu[k], (rows, columns), baselines)

    def restore(self, saved: Saved) -> None:
        """Put a copied layer back."""
        self.switch(saved.k, False)
        for side, values, baseline in zip(self.sides, saved.sides, saved.baselines, strict=True):
            side.baseline[:] = baseline
            for name, value in zip(_PER_LAYER, values, strict=True):
                getattr(side, name)[saved.k] = value
        self.layers.mu[saved.k] = saved.mu
        self.switch(saved.k, saved.on)

    def residual(self) -> Floats:
        """The data less baselines and layers; 0 in gaps."""
        residual = self.columns.excess - self.columns.baseline
        residual -= self.rows.baseline[:, None]
        residual *= self.seen
        return residual

    def standardised(self) -> NDArray[np.float32]:
        """The residual in units of each cell's noise, clipped so that no outlier leads a search."""
        scaled = self.residual()
        scaled *= np.sqrt(self.rows.precision)[:, None]
        scaled *= np.sqrt(self.columns.precision)
        return scaled.clip(-_CLIP, _CLIP, out=scaled).astype(np.float32)


def _side(data: Floats, seen: Mask, n_layers: int) -> Side:
    n = data.shape[1]
    return Side(
        excess=np.array(data, float, order="C"),
        weight=np.array(seen, np.float32, order="C"),
        precision=np.ones(n),
        baseline=np.zeros(n),
        baseline_mean=np.zeros(n),
        baseline_spread=np.zeros(1),
        baseline_spread_prior=np.zeros(2),
        member=np.zeros((n_layers, n), "i1"),
        probability=np.zeros((n_layers, n)),
        bias=np.zeros((n_layers, n)),
        share=np.full(n_layers, 0.25),
        share_prior=np.zeros((n_layers, 4)),
        members_free=np.zeros(1, "i1"),
        effect=np.zeros((n_layers, n)),
        effect_mean=np.zeros((n_layers, n)),
        spread=np.zeros(n_layers),
        spread_prior=np.zeros((n_layers, 2)),
    )


def _work(n: int) -> Work:
    return Work(*(np.zeros(n, "i1" if name == "chosen" else float) for name in Work._fields))
