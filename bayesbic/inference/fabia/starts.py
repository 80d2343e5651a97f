"""Where to start: independent components of the pilot, and sparse patterns in what is left."""

from __future__ import annotations

import numpy as np

from bayesbic.inference.fabia.layout import Layout
from bayesbic.inference.fabia.pilot import Pilot
from bayesbic.inference.fabia.reading import typical_size
from bayesbic.kernels.fabia.quadratic import Floats

# The weights of the two contrasts in an approximation of negentropy.
_ODD, _EVEN = 36 / (8 * np.sqrt(3) - 9), 24 / (16 * np.sqrt(3) - 27)
_SEEDS = 32  # of each kind, in a search for sparse patterns
_FEWEST_MEMBERS = 3  # so that no pattern is a lone outlier


def independent_components(
    layout: Layout, pilot: Pilot, count: int, rng: np.random.Generator
) -> tuple[Floats, Floats]:
    """Loadings and scores of at most `count` factors, each turned to be as sparse as it can."""
    directions = pilot.directions[:, :count]
    basis, triangle = np.linalg.qr(pilot.cleaned @ directions)
    tall = len(basis) >= len(directions)
    # The longer side shows its departure from normality the better.
    turn = _fast_ica(basis if tall else directions, rng)
    loadings = (basis @ turn if tall else basis @ triangle @ turn).T
    scores = (turn.T @ triangle if tall else turn.T) @ directions.T * pilot.column_noise
    # The pilot measures from means; a sparse factor is zero at its median.
    loadings *= pilot.unit / layout.unit
    shift = np.median(loadings * layout.unit, axis=1, keepdims=True)
    return balanced(loadings - shift / layout.unit, scores - np.median(scores, 1, keepdims=True))


def _fast_ica(basis: Floats, rng: np.random.Generator) -> Floats:
    """Rotate orthonormal columns away from normality, by symmetric fixed-point steps.

    The contrast has an odd part as well as the usual even one: a factor whose members are a fifth
    of the items, all of one sign, is skewed but has a normal's kurtosis.
    """
    n, count = basis.shape
    white = basis * np.sqrt(n)
    turn = np.linalg.qr(rng.standard_normal((count, count)))[0]
    for _ in range(100 if count > 1 else 0):
        x = white @ turn
        square = x * x
        bell = np.exp(-square / 2)
        odd, even = _ODD * (x * bell).mean(axis=0), _EVEN * (bell.mean(axis=0) - np.sqrt(0.5))
        slope = bell * (odd * (1 - square) - even * x)
        curvature = (bell * (odd * x * (square - 3) + even * (square - 1))).mean(axis=0)
        left, _, right = np.linalg.svd(white.T @ slope / n - turn * curvature)
        previous, turn = turn, left @ right
        if np.abs((turn * previous).sum(axis=0)).min() > 1 - 1e-5:
            break
    return turn


def sparse_patterns(residual: Floats, guide: Floats, count: int) -> tuple[Floats, Floats]:
    """Up to `count` unlike sparse products in a residual of unit noise, likeliest first.

    An SVD misses a small bicluster, however strong. Thresholded power iterations from the
    heaviest rows and columns do not. They run on `guide`: the residual, or a smoothed copy.
    """
    heavy = (guide * guide) ** 2
    rows, columns = (np.argsort(-heavy.sum(axis))[:_SEEDS] for axis in (1, 0))
    singles = columns[:, None] == np.arange(guide.shape[1])
    scores = _shrink(np.vstack([singles, guide[rows]]), 1.5)
    for _ in range(10):
        loadings = _shrink(scores @ guide.T, 2.2)
        scores = _shrink(loadings @ guide, 2.0)
    pulls = scores @ guide.T
    promise = np.logaddexp(0, pulls**2 / 2 - 5).sum(axis=1) - 3 * np.count_nonzero(scores, axis=1)
    chosen: list[int] = []
    for seed in np.argsort(-promise):
        is_new = (np.abs(scores[chosen] @ scores[seed]) < 0.5).all()
        if len(chosen) < count and is_new and loadings[seed].any() and scores[seed].any():
            chosen.append(seed)
    strength = (scores @ residual.T * loadings).sum(axis=1, keepdims=True)
    return balanced((loadings * strength)[chosen], scores[chosen])


def _shrink(values: Floats, cut: float) -> Floats:
    """Zero what lies within `cut`, shrink the rest less the larger it is, and normalise."""
    third = np.sort(np.abs(values), axis=1)[:, -_FEWEST_MEMBERS:][:, :1]
    kept = values * np.maximum(1 - np.minimum(cut, 0.8 * third) ** 2 / (values**2 + 1e-300), 0)
    return kept / (np.linalg.norm(kept, axis=1, keepdims=True) + 1e-300)


def balanced(loadings: Floats, scores: Floats) -> tuple[Floats, Floats]:
    """The same products, with the scores' members about 1 in size."""
    size = typical_size(scores) / 1.2
    return loadings * size, scores / size
