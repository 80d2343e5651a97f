"""Values whose distribution depends on their site's class: Gaussian, or Student-t.

A class's covariance (for Student-t, its scale matrix) is ``U Q' diag(max(λ, floor)) Q U``. The rows
of ``Q`` are its axes, and ``U = diag(unit)`` holds the variables' relative units. Classes share a
parameter that is given without a class axis. With `Margins`, all this is said of scores.
"""

from typing import Any

import numpy as np
import pytensor.tensor as pt
from pymc.distributions.distribution import Continuous, _support_point
from pymc.logprob.abstract import _logprob
from pytensor.graph import Apply, Op, Variable
from pytensor.tensor.random.op import RandomVariable

from bayesbic.distributions.likelihood import Likelihood
from bayesbic.distributions.margins import NO_MARGINS, Margins
from bayesbic.distributions.potts import applied, constant_value

NO_AXES = np.empty((0, 0))  # stands for the variables' own axes


class OrientationRV(RandomVariable):
    name = "orientation"
    signature = "(p)->(p,p)"
    dtype = "floatX"
    _print_name = ("Orientation", "\\operatorname{Orientation}")

    def rng_fn(self, rng: np.random.Generator, variables: Any, size: Any) -> np.ndarray:
        return rng.standard_normal((*(size or ()), variables.shape[-1], variables.shape[-1]))


class Orientation(Continuous):
    """A ``p x p`` matrix of standard normals. Made orthonormal, its rows are uniform axes."""

    rv_op = OrientationRV()

    @classmethod
    def dist(cls, p: int, **kwargs: Any) -> Variable:
        """Make the variable."""
        return super().dist([pt.constant(np.zeros(p, "i1"))], **kwargs)

    def support_point(rv: Variable, size: Any, variables: Any) -> Variable:
        return pt.zeros_like(rv) + pt.eye(variables.shape[-1])

    def logp(value: Variable, variables: Any) -> Variable:
        return -0.5 * (value**2 + np.log(2 * np.pi)).sum((-2, -1))


def orthonormal(rows: np.ndarray) -> np.ndarray:
    """Gram–Schmidt on the rows of each matrix, up to their signs."""
    return np.ascontiguousarray(np.linalg.qr(np.swapaxes(rows, -1, -2))[0].swapaxes(-1, -2))


class ClassesRV(RandomVariable):
    """What every emission's operator derives from. Its first parameter is the labels."""

    dtype = "floatX"


class Classes(Likelihood):
    """Sites by variables, independent given the sites' labels. The field steps recognise these."""

    rv_type = ClassesRV


@_support_point.register(ClassesRV)
def _zeros(op: ClassesRV, rv: Variable, *inputs: Any) -> Variable:
    return pt.zeros_like(rv)


class Scoring(Op):
    """`Margins.scores` of the observed values."""

    __props__ = ("margins",)

    def __init__(self, margins: Margins) -> None:
        self.margins = margins

    def make_node(self, values: Variable) -> Apply:
        return Apply(self, [values], [values.type() for _ in range(3)])

    def perform(self, node: Apply, inputs: list[Any], outputs: list[list[Any]]) -> None:
        for output, table in zip(outputs, self.margins.scores(inputs[0]), strict=True):
            output[0] = table


class EllipticalRV(ClassesRV):
    """Takes ``z, mu, *spectrum, axes, nu, unit, floor, seen``."""

    __props__ = (*RandomVariable.__props__, "margins")

    def __init__(self, margins: Margins = NO_MARGINS, **kwargs: Any) -> None:
        self.margins = margins
        super().__init__(**kwargs)

    @staticmethod
    def eigenvalues(xp: Any, k: Any, p: Any, *spectrum: Any) -> Any:
        """Eigenvalues that broadcast to classes by axes, in NumPy's or PyTensor's terms."""
        raise NotImplementedError

    def rng_fn(self, rng: np.random.Generator, z: Any, mu: Any, *rest: Any) -> np.ndarray:
        *spectrum, axes, nu, unit, floor, _, size = rest
        if size or np.ndim(z) > 1:
            raise NotImplementedError("class emissions are drawn one data set at a time")
        k, p = mu.shape
        spreads = np.sqrt(np.maximum(self.eigenvalues(np, k, p, *spectrum), floor))
        noise = rng.standard_normal((len(z), p)) * np.broadcast_to(spreads, (k, p)).take(z, axis=0)
        if np.size(axes):
            for label, rotation in enumerate(np.broadcast_to(orthonormal(axes), (k, p, p))):
                noise[z == label] = noise[z == label] @ rotation
        if np.isfinite(nu):
            noise /= np.sqrt(rng.chisquare(nu, (len(z), 1)) / nu)
        return self.margins.draw(mu.take(z, axis=0) + noise * unit, rng)

    def factors(self, mu: Variable, *rest: Any) -> tuple[Variable, Variable | None]:
        """Each class's eigenvalues and, unless they are the variables' own, its axes."""
        *spectrum, axes, _, _, floor, _ = rest
        k, p = mu.shape
        eigenvalues = pt.broadcast_to(
            pt.maximum(self.eigenvalues(pt, k, p, *spectrum), floor), (k, p)
        )
        if axes.type.shape[-1] == 0:
            return eigenvalues, None
        rotation = pt.linalg.solve_triangular(
            pt.linalg.cholesky(axes @ axes.mT), axes, lower=True, b_ndim=2
        )
        return eigenvalues, pt.broadcast_to(rotation, (k, p, p))

    def covariance(self, mu: Variable, *rest: Any) -> Variable:
        """Each class's covariance or, for Student-t, its scale matrix."""
        (eigenvalues, axes), unit = self.factors(mu, *rest), rest[-3]
        axes = pt.eye(mu.shape[1])[None] if axes is None else axes
        return (axes.mT * eigenvalues[:, None, :]) @ axes * pt.outer(unit, unit)


@_logprob.register(EllipticalRV)
def _log_density(op: EllipticalRV, values: Any, *inputs: Any, **kwargs: Any) -> Variable:
    (y,), (_, _, z, mu, *rest) = values, inputs
    nu, unit, _, seen = rest[-4:]
    eigenvalues, axes = op.factors(mu, *rest)
    blur = factor = 0.0
    if op.margins:
        y, variances, logs = Scoring(op.margins)(pt.switch(seen, y, np.nan))
        seen, factor = ~pt.isnan(y), logs.sum(-1)
        precisions = 1 / eigenvalues if axes is None else (axes**2 / eigenvalues[..., None]).sum(1)
        blur = (variances / unit**2 * precisions[z]).sum(-1)
    residual, known = pt.switch(seen, y - mu[z], 0.0), constant_value(seen)
    if axes is None:
        variances = eigenvalues[z] * unit**2
        distance = (residual**2 / variances).sum(-1)
        log_determinant = (seen * pt.log(variances)).sum(-1)
    elif known is not None and known.all():
        scores = ((residual / unit) @ axes.mT)[z, pt.arange(z.shape[0])]
        distance = (scores**2 / eigenvalues[z]).sum(-1)
        log_determinant = pt.log(eigenvalues * unit**2).sum(-1)[z]
    else:  # a gap's row and column become the identity's, which leaves the seen block's density
        both = seen[:, :, None] & seen[:, None, :]
        root = pt.linalg.cholesky(pt.switch(both, op.covariance(mu, *rest)[z], pt.eye(mu.shape[1])))
        distance = (pt.linalg.solve_triangular(root, residual, lower=True, b_ndim=1) ** 2).sum(-1)
        log_determinant = 2 * pt.log(pt.diagonal(root, axis1=-2, axis2=-1)).sum(-1)
    p, distance = seen.sum(-1), distance + blur
    if constant_value(nu) == np.inf:
        return factor - 0.5 * (p * np.log(2 * np.pi) + log_determinant + distance)
    constant = pt.gammaln((nu + p) / 2) - pt.gammaln(nu / 2) - p / 2 * pt.log(nu * np.pi)
    return factor + constant - 0.5 * (log_determinant + (nu + p) * pt.log1p(distance / nu))


class EigenRV(EllipticalRV):
    name = "eigen_classes"
    signature = "(n),(k,p),(a),(b,c),(d,e,f),(),(p),(),(n,p)->(n,p)"
    _print_name = ("EigenClasses", "\\operatorname{EigenClasses}")

    @staticmethod
    def eigenvalues(xp: Any, k: Any, p: Any, *spectrum: Any) -> Any:
        volume, log_shape = spectrum
        return volume[..., None] * xp.exp(log_shape)


class SubspaceRV(EllipticalRV):
    name = "subspace_classes"
    signature = "(n),(k,p),(a),(b,c),(g),(d,e,f),(),(p),(),(n,p)->(n,p)"
    _print_name = ("SubspaceClasses", "\\operatorname{SubspaceClasses}")

    @staticmethod
    def eigenvalues(xp: Any, k: Any, p: Any, *spectrum: Any) -> Any:
        noise, signal, dimensions = spectrum
        signal, axis = xp.atleast_2d(signal), xp.arange(p)
        leading = signal[xp.minimum(axis, signal.shape[0] - 1)].T[xp.arange(k) % signal.shape[1]]
        return xp.where(axis < dimensions[..., None], leading, noise[..., None])


def _padded(ranks: tuple[int, ...], parameters: tuple[Any, ...]) -> list[Variable]:
    tensors = map(pt.as_tensor_variable, parameters)
    return [pt.atleast_Nd(tensor, n=rank) for tensor, rank in zip(tensors, ranks, strict=True)]


def _apply(cls: Any, *parameters: Any, margins: Margins = NO_MARGINS, **kwargs: Any) -> Variable:
    return applied(cls.rv_type(margins), *parameters, **kwargs)


class EigenClasses(Classes):
    """Banfield and Raftery's family: ``λ[c, a] = volume[c] · exp(log_shape[c, a])``.

    Takes ``z, mu, volume, log_shape, axes, nu, unit, floor, seen``, and the keyword ``margins``.
    ``nu`` is infinite for a Gaussian, and ``axes`` is an `Orientation` or `NO_AXES`.
    """

    rv_type = EigenRV
    rv_op = classmethod(_apply)

    @classmethod
    def dist(cls, *parameters: Any, **kwargs: Any) -> Variable:
        """Make the variable."""
        return super().dist(*_padded((1, 2, 1, 2, 3, 0, 1, 0, 2), parameters), **kwargs)


class SubspaceClasses(Classes):
    """Bouveyron's family: ``λ[c, a] = signal[a, c] if a < dimensions[c] else noise[c]``.

    Takes ``z, mu, noise, signal, dimensions, axes, nu, unit, floor, seen``, and ``margins``.
    """

    rv_type = SubspaceRV
    rv_op = classmethod(_apply)

    @classmethod
    def dist(cls, *parameters: Any, **kwargs: Any) -> Variable:
        """Make the variable."""
        return super().dist(*_padded((1, 2, 1, 2, 1, 3, 0, 1, 0, 2), parameters), **kwargs)
