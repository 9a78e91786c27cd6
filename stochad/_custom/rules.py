"""Applying a primitive's derivative rules, checking them, and deriving one from the other."""

from __future__ import annotations

import contextvars
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from stochad import _trees as trees
from stochad._core import Traced, active_trace, dtype_of, shape_of
from stochad._custom.call import Call, UserFunction, is_real
from stochad._custom.looping import over_rows
from stochad._errors import InvalidValueError, UnsupportedOperationError
from stochad._ops.base import Array, cast, tangent_dtype
from stochad._transforms.reverse import vjp

#: A rule that can't be traced is transposed by a call for each element, up to this many.
MOST_CALLS = 256
_transposing = contextvars.ContextVar[tuple[Any, ...]]("stochad.transposing", default=())


def _zeros(x: Any) -> Any:
    return np.zeros(shape_of(x), tangent_dtype(x))[()] if is_real(x) else None


class UserRules:
    def __init__(self, owner: UserFunction) -> None:
        self.owner = owner
        self.jvp: Callable[..., Any] | None = None
        self.vjp: Callable[..., Any] | None = None

    def push(self, args: Any, tangents: Any, out: Array, call: Call, lead: int) -> Array:
        if self.jvp is None and (trace := active_trace()) is not None and trace.probing:
            return np.ones(shape_of(out))  # All that matters of a probe is that it is not zero.
        wanted, count = [i for i, t in enumerate(tangents) if t is not None], len(args)

        def row(parts: list[Array]) -> list[Array]:
            values, result, slopes = parts[:count], parts[count], parts[count + 1 :]
            if self.has_forward:
                return [self.forward(call, values, result, wanted, slopes)]
            pull = lambda g: self.backward(call, values, result, wanted, g[0])  # noqa: E731
            return self.transposed(pull, [result], slopes, "jvp_rule")

        arrays = [*args, out, *[tangents[i] for i in wanted]]
        return self.map(call, row, arrays, lead, self.has_forward)[0]

    def pull(self, wanted: Any, g: Array, args: Any, out: Array, call: Call, lead: int) -> Any:
        def row(parts: list[Array]) -> list[Array]:
            *values, result, cotangent = parts
            if self.vjp is not None:
                return self.backward(call, values, result, wanted, cotangent)
            push = lambda t: [self.forward(call, values, result, wanted, t, bare=True)]  # noqa: E731
            return self.transposed(push, [values[i] for i in wanted], [cotangent], "vjp_rule")

        return self.map(call, row, [*args, out, g], lead, self.vjp is not None)

    def carry(self, args: Any, residuals: Any, out: Array, call: Call, lead: int) -> Array:
        """Push the control variate through, if a rule allows it at a fair price."""
        keywords = any(
            r is not None and i >= call.positional
            for r, i in zip(residuals, call.places, strict=True)
        )
        if keywords or not (self.jvp or self.vjp or self.owner.linear):
            return None
        try:
            return self.push(args, residuals, out, call, lead)
        except UnsupportedOperationError:
            return None

    @property
    def has_forward(self) -> bool:
        return self.jvp is not None or self.owner.linear or self.vjp is None

    def map(
        self, call: Call, row: Any, arrays: list[Array], lead: int, direct: bool
    ) -> list[Array]:
        whole = self.owner.vectorized and direct and not self.owner.finite_difference
        return over_rows(call.name, row, arrays, lead, whole, call.constant)

    def forward(
        self, call: Call, values: Any, out: Array, wanted: Any, slopes: Any, bare: bool = False
    ) -> Array:
        """Return one tangent of the packed result. `bare` calls the function, not the primitive."""
        given = dict(zip(wanted, slopes, strict=True))
        if self.jvp is None:
            method = self.by_linearity if self.owner.linear else self.by_differences
            return method(call, values, given, bare)
        self.require_positional(call, wanted)
        args, kwargs = call.arguments(call.protected(values))
        tangents = [
            trees.result(given[i]) if i in given else _zeros(x) for i, x in enumerate(values)
        ]
        found = self.jvp(
            args, call.arguments(tangents, list(map(_zeros, call.leaves)))[0], **kwargs
        )
        expected = trees.flatten(call.unpack(out))[0]
        parts = self.checked("jvp_rule", call.layout[0], expected, found)
        return call.pack([x for x, like in zip(parts, expected, strict=True) if is_real(like)])

    def backward(self, call: Call, values: Any, out: Array, wanted: Any, g: Array) -> list[Array]:
        assert self.vjp is not None
        self.require_positional(call, wanted)
        args, kwargs = call.arguments(call.protected(values))
        found = self.vjp(
            args,
            call.unpack(trees.result(out)),
            call.unpack(trees.result(g), cotangent=True),
            **kwargs,
        )
        if not isinstance(found, (tuple, list)) or len(found) != len(args):
            raise InvalidValueError(
                f"the vjp_rule of {call.name} must return a tuple of {len(args)} cotangent(s), one "
                f"for each positional argument, and returned {_sketch(found)}"
            )
        parts: list[Any] = []
        for arg, cotangent in zip(args, found, strict=True):
            leaves, structure = trees.flatten(arg)
            needed = [
                len(parts) + k in [call.places[i] for i in wanted] for k in range(len(leaves))
            ]
            expected = [x if need else None for x, need in zip(leaves, needed, strict=True)]
            parts += self.checked("vjp_rule", structure, expected, cotangent)
        return [parts[call.places[i]] for i in wanted]

    def checked(
        self, rule: str, structure: trees.Structure, expected: list[Any], found: Any
    ) -> list[Any]:
        """Return a rule's leaves, in the shapes and precisions of `expected`. None is zero."""
        what = f"the result of the {rule} of {self.owner.title}"
        if found is None and rule == "vjp_rule":
            return list(map(_zeros, expected))
        parts = []
        for like, x in zip(expected, trees.leaves_like(structure, found, what), strict=True):
            if is_real(like) and (x is not None or structure.is_leaf()):
                x = trees.real(x, what)
                if shape_of(x) != shape_of(like):
                    raise InvalidValueError(
                        f"{what} has shape {shape_of(x)} where {shape_of(like)} is needed"
                    )
                parts.append(cast(trees.result(x), tangent_dtype(like)))
            else:
                parts.append(_zeros(like))
        return parts

    def require_positional(self, call: Call, wanted: Any) -> None:
        if any(call.places[i] >= call.positional for i in wanted):
            raise UnsupportedOperationError(
                f"the rules of {call.name} cover positional arguments only, and a keyword "
                "argument is being differentiated. Pass it by position."
            )

    def by_linearity(self, call: Call, values: Any, given: dict[int, Any], bare: bool) -> Array:
        def at(i: int, x: Array) -> Array:
            args, kwargs = call.arguments([*values[:i], trees.result(x), *values[i + 1 :]])
            out = (self.owner.function if bare else self.owner)(*args, **kwargs)
            return call.pack([x for x in trees.flatten(out)[0] if is_real(x)])

        # With other arguments held fixed, the function may be affine in this one.
        alone = len(call.leaves) == 1
        return sum(at(i, t) if alone else at(i, t) - at(i, _zeros(t)) for i, t in given.items())

    def by_differences(self, call: Call, values: Any, given: dict[int, Any], bare: bool) -> Array:
        if any(isinstance(x, Traced) for x in (*values, *given.values())):
            raise UnsupportedOperationError(
                f"finite differences of {call.name} give first derivatives only. Add a jvp_rule."
            )
        total: Any = 0.0
        for i, t in given.items():
            x = np.asarray(values[i], tangent_dtype(values[i]))
            reach = np.max(np.abs(t) / (np.abs(x) + 1e-2), initial=0)
            step = np.finfo(x.dtype).eps ** (1 / 3) / reach if reach else 1.0
            ahead, behind = (
                call.evaluate([*values[:i], (x + h * t).astype(x.dtype)[()], *values[i + 1 :]])[0]
                for h in (step, -step)
            )
            total = total + np.subtract(ahead, behind, dtype=float) / (2 * step)
        return total

    def transposed(self, linear: Any, inputs: Any, seeds: Any, missing: str) -> list[Array]:
        """Apply the transpose of a linear map, whose inputs are shaped like `inputs`, to seeds."""
        zeros = list(map(_zeros, inputs))
        circular, token = self in _transposing.get(), _transposing.set((*_transposing.get(), self))
        try:
            if circular:
                raise UnsupportedOperationError(f"the rule of {self.owner.title} calls it again")
            return vjp(linear, zeros)[1](list(seeds))[0]
        except (TypeError, ValueError) as error:
            if circular:
                raise
            size = sum(math.prod(shape_of(x)) for x in zeros)
            if size > MOST_CALLS and not self.owner.finite_difference:
                raise UnsupportedOperationError(
                    f"{self.owner.title} needs a {missing}: its other rule is not written in "
                    f"operations that can be traced, and transposing it would take {size} calls."
                ) from error
        finally:
            _transposing.reset(token)
        results = []
        for i, zero in enumerate(zeros):
            entries = []
            for unit in np.eye(np.size(zero), dtype=dtype_of(zero)):
                image = linear([*zeros[:i], unit.reshape(shape_of(zero))[()], *zeros[i + 1 :]])
                entries.append(sum(np.sum(a * b) for a, b in zip(image, seeds, strict=True)))
            results.append(np.reshape(np.stack(entries), shape_of(zero)) if entries else zero)
        return results


def _sketch(x: object) -> str:
    return f"{len(x)} of them" if isinstance(x, (tuple, list)) else f"one {type(x).__name__}"
