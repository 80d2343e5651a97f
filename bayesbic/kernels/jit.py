"""How every loop is compiled."""

from collections.abc import Callable
from typing import Any

import numba

from bayesbic.kernels.cache import KernelCache

# Sums may be reordered so that loops vectorise. Full fastmath would also break NaN checks.
_SAFE_FASTMATH = {"reassoc", "contract", "arcp", "nsz"}
_OPTIONS: dict[str, Any] = {
    "nogil": True,  # chains run on threads
    "error_model": "numpy",
    "fastmath": _SAFE_FASTMATH,
}


def kernel[F: Callable[..., Any]](function: F) -> F:
    """Compile a function on first use, and keep the machine code on disk."""
    return _compiled(function)


def inlined[F: Callable[..., Any]](function: F) -> F:
    """Compile a few lines into each caller, sparing the call in a hot loop."""
    return _compiled(function, inline="always")


def _compiled(function: Callable[..., Any], **options: Any) -> Any:
    dispatcher = numba.njit(**_OPTIONS, **options)(function)
    # What `cache=True` sets. Numba's public settings would move the user's own caches too.
    dispatcher._cache = KernelCache(function)
    return dispatcher
