"""A matrix's principal components, and how many of them stand above its noise."""

import numpy as np

from bayesbic.inference.scales import Floats

_NOISE_SAMPLE = 300  # rows and columns


def principal_directions(matrix: Floats) -> tuple[Floats, Floats]:
    """Squared singular values and right singular vectors, from the smaller cross-product."""
    tall = matrix.shape[0] >= matrix.shape[1]
    energies, vectors = np.linalg.eigh(matrix.T @ matrix if tall else matrix @ matrix.T)
    energies, vectors = energies[::-1], vectors[:, ::-1]
    if not tall:
        vectors = matrix.T @ vectors / np.sqrt(np.maximum(energies, 1e-12))
    return energies, vectors


def count_above_noise(energies: Floats, n: int, m: int, least: float) -> int:
    """How many squared singular values noise would hardly ever reach.

    The noise's variance comes from their median, by Marchenko–Pastur, unless that is below
    `least`. The edge has a margin of five Tracy–Widom widths.
    """
    short, long = sorted((n, m))
    variance = max(np.median(energies[:short]) / (long - short / 3), least)
    width = np.sqrt(n) + np.sqrt(m)
    edge = 1.02 * width**2 + 5 * width * (n**-0.5 + m**-0.5) ** (1 / 3)
    return int((energies > variance * edge).sum())


def typical_noise(levelled: Floats) -> float:
    """A typical row's noise level, in a matrix without its baselines; 0 if it has low rank.

    It comes from the median singular value, which no few patterns move.
    """
    row_step, column_step = (max(1, size // _NOISE_SAMPLE) for size in levelled.shape)
    sample = levelled[::row_step, ::column_step]
    seen, sample = ~np.isnan(sample), np.nan_to_num(sample)
    sizes = np.sqrt((sample**2).sum(axis=1) / np.maximum(seen.sum(axis=1), 1))
    singular = np.linalg.svd(sample / np.maximum(sizes, 1e-300)[:, None], compute_uv=False)
    if np.median(singular) <= 1e-6 * singular[0]:
        return 0.0
    short, long = sorted(sample.shape)
    return float(np.median(sizes) * np.median(singular) / np.sqrt((long - short / 3) * seen.mean()))
