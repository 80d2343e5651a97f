"""Default priors that the user may replace."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from numpy.typing import NDArray
from pymc.distributions.distribution import Distribution
from pymc.distributions.shape_utils import change_dist_size
from pytensor.graph import Variable, ancestors
from pytensor.tensor.random.op import RNGConsumerOp

from bayesbic.errors import InputError
from bayesbic.inference.wiring import interpret


class Priors:
    """Creates a model's variables, each from its default unless the user has replaced it.

    A replacement is one of:

    - an unnamed distribution, such as ``pm.HalfNormal.dist(2)``;
    - a number or an array, which fixes the variable;
    - a function ``(name, dims) -> variable``, called inside the model, for hierarchical priors.
    """

    def __init__(self, replacements: Mapping[str, Any] | None) -> None:
        self._replacements = dict(replacements or {})
        self._offered: list[str] = []

    def __call__(
        self,
        name: str,
        distribution: Any,
        *parameters: Any,
        dims: str | tuple[str, ...] = (),
        only_for: str | None = None,
        **keywords: Any,
    ) -> Variable:
        """Create a variable. A hyperparameter `only_for` a replaced variable is left out."""
        dims = (dims,) if isinstance(dims, str) else dims
        model = pm.modelcontext(None)
        shape = tuple(len(model.coords[dim]) for dim in dims)
        if only_for in self._replacements:
            return pt.ones(shape)
        self._offered.append(name)
        if name not in self._replacements:
            return distribution(name, *parameters, dims=dims or None, **keywords)
        replacement = self._replacements[name]
        if isinstance(replacement, Mapping):
            replacement = _from_description(replacement)
        if isinstance(replacement, Variable):
            if replacement.name or not _is_random(replacement):
                raise InputError(f"the prior for {name} must be made with .dist(), without a name")
            size = shape[: len(shape) - replacement.owner.op.ndim_supp]
            return model.register_rv(change_dist_size(replacement, size), name, dims=dims or None)
        if callable(replacement):
            return replacement(name, dims or None)
        try:
            fixed = np.broadcast_to(np.asarray(replacement, float), shape)
        except (TypeError, ValueError):
            raise InputError(
                f"the prior for {name} must be a distribution, or numbers of shape {shape}"
            ) from None
        return pt.constant(fixed.copy(), name=name)

    def fixed(self, name: str, value: NDArray[np.float64], dims: str) -> Variable:
        """Numbers that were estimated beforehand, unless the user has replaced them."""
        return self(name, lambda *_, **__: pt.constant(value, name=name), dims=dims)

    def __contains__(self, name: str) -> bool:
        return name in self._replacements

    def finish(self) -> dict[str, Any]:
        """Refuse replacements that went unused, and describe the rest for the recipe.

        A prior that cannot be described stays as it is, which marks the recipe as not rebuildable.
        """
        if unknown := [name for name in self._replacements if name not in self._offered]:
            raise InputError(
                f"this model has no prior named {unknown[0]!r}; it has {', '.join(self._offered)}"
            )
        return {name: _describe(prior) for name, prior in self._replacements.items()}


def _is_random(variable: Variable) -> bool:
    return bool(variable.owner) and isinstance(variable.owner.op, RNGConsumerOp)


def _distributions() -> dict[str, Any]:
    kinds = {name: getattr(pm, name) for name in pm.distributions.__all__}
    return {
        name: kind
        for name, kind in kinds.items()
        if isinstance(kind, type) and issubclass(kind, Distribution) and kind.rv_type  # type: ignore[attr-defined]
    }


def _describe(prior: Any) -> Any:
    if isinstance(prior, Mapping) or callable(prior):
        return prior
    if not isinstance(prior, Variable):
        return np.asarray(prior).tolist()
    node = prior.owner
    names = [name for name, kind in _distributions().items() if kind.rv_type is type(node.op)]
    if not names or not getattr(node.op, "signature", None):
        return prior
    parameters = list(node.op.dist_params(node))
    if any(map(_is_random, ancestors(parameters))):
        return prior
    values = interpret([], parameters)()
    return {"distribution": names[0], "parameters": [np.asarray(v).tolist() for v in values]}


def _from_description(description: Mapping[str, Any]) -> Variable:
    """Rebuild a prior from its operator's `parameters`, or from the keywords of its `dist`."""
    keywords = dict(description)
    name = keywords.pop("distribution", None)
    if name not in _distributions():
        raise InputError(f"{name!r} is not the name of a PyMC distribution")
    kind = _distributions()[name]
    if "parameters" not in keywords:
        return kind.dist(**keywords)
    parameters = [pt.as_tensor_variable(np.asarray(p)) for p in keywords["parameters"]]
    return Distribution.dist.__func__(kind, parameters)
