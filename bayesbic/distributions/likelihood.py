"""What our observed distributions share.

Each takes the latent variables themselves as parameters, and last a boolean mask `seen` of the
data's shape. Its log-density leaves out the cells that are not seen; its draws fill every cell.
"""

from typing import Any

import pytensor.tensor as pt
from pymc.distributions.distribution import Distribution
from pytensor.graph import Variable, ancestors

from bayesbic.distributions.step_link import StepLink


class Likelihood(Distribution):
    """A distribution of data that one of our steps recognises."""

    @classmethod
    def dist(cls, *parameters: Any, **kwargs: Any) -> Variable:
        """Make the variable, from its parameters in the operator's order."""
        tensors = [pt.as_tensor_variable(parameter) for parameter in parameters]
        link = StepLink("bayesbic.models")  # each builder imports its step
        # A step's `competence` is shown one variable and not the model, so leave it a mark.
        for variable in ancestors(tensors):
            if variable.name:
                variable.tag.feeds = [kind.__name__ for kind in cls.__mro__]
                variable.tag.step_link = link
        return super().dist(tensors, **kwargs)


def feeds(variable: Variable, likelihood: type) -> bool:
    """Whether a variable lies behind a likelihood of this kind."""
    return likelihood.__name__ in getattr(variable.tag, "feeds", ())
