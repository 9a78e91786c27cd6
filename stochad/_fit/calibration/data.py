"""The observed data, laid out as the program's outputs are."""

from __future__ import annotations

import dataclasses
import numbers
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from stochad import _trees as trees
from stochad._core import has_labels
from stochad._errors import InvalidTypeError, InvalidValueError
from stochad._estimate.rows import Layout
from stochad._names import keys_of, parts_of
from stochad._ops.labels import with_labels
from stochad._types import Bools, Floats


@dataclasses.dataclass(frozen=True)
class Data:
    """But for `tree` and `seen`, the arrays have an entry for each number that was observed."""

    tree: Any  # like the output, with any pandas labels of the data's
    seen: Bools
    values: Floats
    sigma: Floats
    #: The root mean square of the data in the same array.
    scale: Floats
    replicates: float

    @staticmethod
    def of(
        observed: object, sigma: object, replicates: float, layout: Layout, example: object
    ) -> Data:
        """`example` is an output of the program's, or None. Only its pandas labels are used."""
        like = [np.zeros(shape) for shape in layout.shapes]
        if (found := trees.flatten(example))[1] == layout.structure:
            like = [x if has_labels(x) else y for x, y in zip(found[0], like, strict=True)]
        leaves = list(_matched(layout.structure, iter(like), observed, "observed", False))
        values = trees.joined(leaves)
        if np.isinf(values).any() or not (seen := ~np.isnan(values)).any():
            raise InvalidValueError(
                "observed must hold some finite numbers, and no infinite one. NaN means that a "
                "number was not observed."
            )
        spread = 0.0 if sigma is None else sigma
        errors = trees.joined(list(_matched(layout.structure, iter(leaves), spread, "sigma", True)))
        if not np.all(np.isfinite(errors[seen]) & (errors[seen] >= 0)):
            raise InvalidValueError("sigma must be finite and at least 0 wherever there are data")
        tree, scale = layout.structure.unflatten(leaves), np.zeros(len(values))
        for part in parts_of(tree):
            own = part.places[seen[part.places]]
            scale[own] = np.linalg.norm(values[own]) / np.sqrt(max(own.size, 1))
        scale = np.where(scale > 0, scale, scale.max() or 1)
        return Data(tree, seen, values[seen], errors[seen], scale[seen], replicates)

    def log_ratios(self, mean: Floats, small: Floats) -> Floats:
        """Compare the data with a mean: by their ratio, or below `small` by their difference."""
        return np.arcsinh(self.values / small) - np.arcsinh(mean / small)


def _matched(
    structure: trees.Structure, like: Iterator[Any], given: Any, what: str, spreads: bool
) -> Iterator[Any]:
    """Yield the numbers for each leaf of the output. If it `spreads`, one serves a whole tree."""
    if structure.is_leaf():
        yield _array(next(like), given, what, spreads)
        return
    children, keys = structure.children(), keys_of(structure)
    if given is None or (spreads and isinstance(given, numbers.Real)):
        items = [given] * len(children)
    elif keys is not None and (named := _by_key(given)) is not None:
        # A table may have further columns, such as dates.
        extra = named.keys() - set(keys) if np.ndim(given) < 2 else ()
        if extra or any(key not in named for key in keys):
            raise InvalidValueError(
                f"{what} has the keys {list(named)}, but the program returns {keys}. Give None for "
                "what was not observed."
            )
        items = [named[key] for key in keys]
    elif keys is not None and not issubclass(structure.type, tuple):  # type: ignore[arg-type]
        raise InvalidValueError(
            f"{what} is of type {type(given).__name__}, but the program returns the keys {keys}. "
            "Give a dict or a DataFrame with those keys."
        )
    else:
        items = _by_position(given, children, what)
    for key, child, item in zip(keys or range(len(items)), children, items, strict=True):
        yield from _matched(child, like, item, f"{what}[{key!r}]", spreads)


def _by_key(given: Any) -> dict[Any, Any] | None:
    if isinstance(given, Mapping) or has_labels(given):
        return dict(given.items())
    structure = trees.flatten(given)[1]
    keys = None if structure.is_leaf() else keys_of(structure)
    return None if keys is None else {key: getattr(given, key) for key in keys}


def _by_position(given: Any, children: list[trees.Structure], what: str) -> list[Any]:
    is_list = isinstance(given, (list, tuple, range))
    if (shape := (len(given),) if is_list else np.shape(given))[:1] != (len(children),):
        raise _wrong_shape(what, shape, (len(children),))
    return [row for _, row in given.iterrows()] if hasattr(given, "iterrows") else list(given)


def _array(like: Any, given: Any, what: str, spreads: bool) -> Any:
    shape = np.shape(like)
    if has_labels(given) and has_labels(like) and given.ndim == like.ndim:
        for axis, (ours, theirs) in enumerate(zip(like.axes, given.axes, strict=True)):
            if theirs.is_unique and set(ours) == set(theirs):
                given = given.reindex(ours, axis=axis) if axis else given.reindex(ours)
    try:
        if has_labels(given):
            values = given.to_numpy(float, na_value=np.nan, copy=True)
        elif np.iscomplexobj(given):
            raise TypeError("they are complex")
        else:
            values = np.ma.filled(np.ma.array(given, float, copy=True), np.nan)
    except (TypeError, ValueError) as error:
        raise InvalidTypeError(
            f"{what} must be real numbers of shape {shape}, with NaN for a gap: {error}"
        ) from None
    if not values.ndim and (spreads or given is None):
        values = np.full(shape, values)
    if values.shape != shape:
        raise _wrong_shape(what, values.shape, shape)
    labelled = [x.axes for x in (given, like) if has_labels(x)]
    return with_labels(values, labelled[0]) if labelled else values


def _wrong_shape(what: str, given: tuple[int, ...], shape: tuple[int, ...]) -> InvalidValueError:
    remedy = "Return what was observed, or fill the data's gaps with NaN."
    if given and given[1:] == shape:
        remedy = f"If those are separate runs, give their mean, and replicates={given[0]}."
    return InvalidValueError(
        f"{what} has shape {given}, but the program returns shape {shape}. {remedy}"
    )
