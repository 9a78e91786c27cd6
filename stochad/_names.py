"""Names for the numbers in a tree, from its keys, fields and pandas labels."""

from __future__ import annotations

import dataclasses
import itertools
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from stochad import _trees as trees
from stochad._core import has_labels
from stochad._types import Ints

#: Fewer numbers in a row than this are separate things, and no trajectory.
FEWEST_IN_CURVE = 4


class Curve(NamedTuple):
    """A trajectory, or else one number."""

    name: str
    places: Ints
    index: Any  # pandas' own, or a range


class Part(NamedTuple):
    """An array in a tree. A list of like things counts as one, with an axis along the list."""

    name: str
    #: Where each of its numbers stands among all of the tree's.
    places: Ints
    #: For each axis: pandas' index, or a range.
    axes: Sequence[Any]

    def curves(self, root: str) -> Iterator[Curve]:
        """Cut it along its longest axis, or a table's rows. Names are no axis to draw along."""
        lengths = [0 if _are_names(axis) else len(axis) for axis in self.axes]
        if max(lengths, default=0) < FEWEST_IN_CURVE:
            pairs = zip(self.names(root), self.places.reshape(-1, 1), strict=True)
            yield from (Curve(name, place, range(1)) for name, place in pairs)
            return
        is_table = not isinstance(self.axes[0], range) and lengths[0] >= FEWEST_IN_CURVE
        along = 0 if is_table else int(np.argmax(lengths))
        rest = self._replace(axes=[[":"] if i == along else x for i, x in enumerate(self.axes)])
        names = rest.names(root) if len(self.axes) > 1 else [self.name or root]
        rows = np.moveaxis(self.places, along, -1).reshape(-1, lengths[along])
        yield from (Curve(*pair, self.axes[along]) for pair in zip(names, rows, strict=True))

    def names(self, root: str) -> list[str]:
        if not self.axes:
            return [self.name or root]
        if not self.name and len(self.axes) == 1 and _are_names(self.axes[0]):
            return list(self.axes[0])
        labels = itertools.product(*([*map(str, axis)] for axis in self.axes))
        return [f"{self.name or root}[{', '.join(label)}]" for label in labels]


def _are_names(axis: Any) -> bool:
    return len(axis) > 0 and all(isinstance(label, str) for label in axis)


def keys_of(structure: trees.Structure) -> list[Any] | None:
    """Return the keys or fields of a tree's children, or None if they only have positions."""
    kind: Any = structure.type
    if dataclasses.is_dataclass(kind):
        return [field.name for field in dataclasses.fields(kind)]
    if hasattr(kind, "_fields"):
        return list(kind._fields)
    return structure.entries() if issubclass(kind, dict) else None


def parts_of(tree: object) -> list[Part]:
    leaves, structure = trees.flatten(tree)
    ends = itertools.accumulate(map(np.size, leaves))
    return _parts(structure, map(_leaf, leaves, ends))


def _leaf(x: Any, end: int) -> Part:
    places = np.arange(end - np.size(x), end).reshape(np.shape(x))
    return Part("", places, x.axes if has_labels(x) else [*map(range, np.shape(x))])


def _parts(structure: trees.Structure, leaves: Iterator[Part]) -> list[Part]:
    if structure.is_leaf():
        return [next(leaves)]
    found, keys = [_parts(child, leaves) for child in structure.children()], keys_of(structure)
    kinds = {tuple((part.name, part.places.shape) for part in own) for own in found}
    if keys is None and len(kinds) == 1:
        return [
            Part(x[0].name, np.stack([y.places for y in x]), [range(len(x)), *x[0].axes])
            for x in zip(*found, strict=True)
        ]
    heads = map(str, keys) if keys is not None else (f"[{i}]" for i in range(len(found)))
    return [
        part._replace(name=head + "." * (part.name[:1] not in "[") + part.name)
        for head, own in zip(heads, found, strict=True)
        for part in own
    ]


def names_of(tree: object, root: str) -> list[str]:
    """Name each number of a tree, in the order of its leaves. `root` stands for a missing key."""
    named = {
        place: name
        for part in parts_of(tree)
        for place, name in zip(part.places.ravel().tolist(), part.names(root), strict=True)
    }
    return [named[place] for place in range(len(named))]


def curves_of(tree: object, root: str) -> list[Curve]:
    return [curve for part in parts_of(tree) if part.places.size for curve in part.curves(root)]
