"""Looking at a graph of Variables, exporting it, and evaluating it again."""

from __future__ import annotations

import dataclasses
import html
import json
from collections.abc import Mapping
from typing import Any

from stochad._core import current
from stochad._errors import InvalidTypeError, InvalidValueError, TraceError
from stochad._graph import Variable, sort
from stochad._transforms.remat import Recompute
from stochad._transforms.variable import EAGER, plain_copy

FORMAT, VERSION = "stochad.graph", 1
#: The most nodes that a notebook draws.
MOST_DRAWN = 300


@dataclasses.dataclass(frozen=True)
class GraphNode:
    """One operation, or a leaf. `parents` and `children` hold positions in `Graph.nodes`."""

    id: int
    operation: str
    shape: tuple[int, ...]
    dtype: str
    name: str | None
    requires_grad: bool
    parents: tuple[int, ...]
    children: tuple[int, ...]

    def _label(self) -> list[str]:
        title = self.operation if self.name is None else self.name
        detail = "" if self.name is None or self.operation == "leaf" else f"{self.operation} "
        return [title, f"{detail}{self.shape}"]


class Graph:
    """The operations that led to some Variables.

    Attributes
    ----------
    nodes : tuple of GraphNode
        In topological order: a node comes after its parents.
    roots, outputs : tuple of GraphNode
        The nodes without parents, and those of the given Variables.

    Examples
    --------
    >>> x = sa.Variable(2.0, name="x")
    >>> graph = sa.Graph(np.log(x * x))
    >>> [node.operation for node in graph.nodes]
    ['leaf', 'multiply', 'log']
    >>> graph.evaluate({"x": 1.0})
    np.float64(0.0)
    """

    def __init__(self, *outputs: Variable) -> None:
        contents = [current(x) for x in outputs]
        if not contents or not all(type(x) is Variable and x._trace is EAGER for x in contents):
            raise InvalidTypeError("Graph() needs one or more results computed from Variables")
        self._variables = outputs
        self._outputs = [x._node for x in contents]
        self._order = sorted(sort(self._outputs), key=lambda node: node.serial)
        ids = {node: i for i, node in enumerate(self._order)}
        self._link(
            [
                {
                    "operation": "leaf" if node.op is None else node.op.name,
                    "shape": node.shape,
                    "dtype": str(node.dtype),
                    "name": node.name,
                    "requires_grad": bool(node.needs),
                    "parents": [ids[parent] for parent in node.parents if parent is not None],
                }
                for node in self._order
            ],
            [ids[node] for node in self._outputs],
        )

    def _link(self, records: list[dict[str, Any]], outputs: list[int]) -> None:
        children: list[dict[int, None]] = [{} for _ in records]
        for i, record in enumerate(records):
            for parent in record["parents"]:
                if not 0 <= parent < i:
                    raise ValueError(f"node {i} comes before its parent {parent}")
                children[parent][i] = None
        self.nodes = tuple(
            GraphNode(
                id=i,
                **{**record, "shape": tuple(record["shape"]), "parents": tuple(record["parents"])},
                children=tuple(children[i]),
            )
            for i, record in enumerate(records)
        )
        self.roots = tuple(node for node in self.nodes if not node.parents)
        self.outputs = tuple(self.nodes[i] for i in outputs)

    def __repr__(self) -> str:
        return f"<Graph of {len(self.nodes)} nodes>"

    def evaluate(self, leaves: Mapping[str, Any] | None = None) -> Any:
        """Compute the outputs again, and return their values; several come as a tuple.

        `leaves` gives new values by name. A leaf's `.value` can also be assigned beforehand. The
        output Variables take the new values, and `backward` then gives the new gradients.
        """
        if not self._order or any(
            node.freed or isinstance(node.op, Recompute) for node in self._order
        ):
            raise TraceError(
                "this graph can't be evaluated: it was loaded from JSON, uses remat, or was freed. "
                "Call backward() with retain_graph=True to keep it."
            )
        roots = [node for node in self._order if node.op is None]
        if any(node.pinned for node in roots):
            raise TraceError(
                "Python has acted on a value computed from this graph's leaves, as in an `if` or "
                "a mask, so the graph may not hold for other values. Use `np.where`, or run the "
                "code again."
            )
        values = {node: node.out for node in roots}
        for name, value in (leaves or {}).items():
            named = [node for node in roots if node.name == name]
            if len(named) != 1:
                raise InvalidValueError(f"{len(named)} leaves are named {name!r}; one must be")
            values[named[0]] = plain_copy(value, f"the value of {name!r}", named[0])
        operands = {}
        for node in self._order:
            if node.op is not None:
                pairs = zip(node.args, node.parents, strict=True)
                operands[node] = [x if parent is None else values[parent] for x, parent in pairs]
                values[node] = node.op.impl(*operands[node], **(node.params or {}))
        for node, args in operands.items():  # Only now that nothing can fail.
            node.refill(args, values[node])
        for x, node in zip(self._variables, self._outputs, strict=True):
            current(x)._assign(values[node])
        results = tuple(plain_copy(values[node], "the result") for node in self._outputs)
        return results[0] if len(results) == 1 else results

    def to_json(self) -> str:
        """Return the structure, without values, in the format that `from_json` reads."""
        records = [dataclasses.asdict(node) for node in self.nodes]
        for record in records:
            del record["id"], record["children"]
        outputs = [node.id for node in self.outputs]
        return json.dumps(
            {"format": FORMAT, "version": VERSION, "nodes": records, "outputs": outputs}
        )

    @classmethod
    def from_json(cls, text: str) -> Graph:
        """Read an exported graph. It can be inspected and drawn, but not evaluated."""
        graph = object.__new__(cls)
        graph._order = []
        try:
            stored = json.loads(text)
            if stored["format"] != FORMAT:
                raise ValueError(f"its format is {stored['format']!r}")
            if stored["version"] > VERSION:
                raise ValueError(f"its version, {stored['version']}, needs a newer stochad")
            graph._link(stored["nodes"], stored["outputs"])
        except (ValueError, LookupError, TypeError) as error:
            raise InvalidValueError(f"this is not a graph that can be read: {error!r}") from None
        return graph

    def to_dot(self) -> str:
        """Return the graph in Graphviz's DOT language."""
        escapes = str.maketrans({"\\": "\\\\", '"': '\\"', "\n": "\\n", "\r": "", "&": "&amp;"})
        lines = ["digraph stochad {"]
        for node in self.nodes:
            label = "\\n".join(part.translate(escapes) for part in node._label())
            lines.append(
                f'  n{node.id} [label="{label}", shape={"box" if node.parents else "oval"}];'
            )
            lines += [f"  n{parent} -> n{node.id};" for parent in node.parents]
        return "\n".join([*lines, "}"]) + "\n"

    def _repr_svg_(self) -> str | None:
        """Draw the nodes in rows by depth. This needs no Graphviz."""
        if len(self.nodes) > MOST_DRAWN:
            return None
        depths: list[int] = []
        for node in self.nodes:
            depths.append(max([depths[parent] + 1 for parent in node.parents], default=0))
        for node in self.roots:  # A leaf stands just above its first use.
            depths[node.id] = min([depths[child] for child in node.children], default=1) - 1
        filled, spots = [0] * (max(depths) + 1), []
        for depth in depths:
            spots.append((80 + 150 * filled[depth], 30 + 70 * depth))
            filled[depth] += 1
        edges, boxes = [], []
        for node, (x, y) in zip(self.nodes, spots, strict=True):
            for px, py in (spots[parent] for parent in node.parents):
                bend = x + 150 * (y - py > 70 and px == x)  # around the boxes in between
                edges.append(f'<path d="M{px} {py + 20}Q{bend} {(y + py) // 2} {x} {y - 20}"/>')
            title, detail = (html.escape(part[:20]) for part in node._label())
            boxes.append(
                f'<rect x="{x - 65}" y="{y - 20}" width="130" height="40" rx="6" stroke="#567" '
                f'fill="{"#fff" if node.parents else "#dbeafe"}"/>'
                f'<text x="{x}" y="{y - 3}">{title}</text>'
                f'<text x="{x}" y="{y + 13}" fill="#567">{detail}</text>'
            )
        return (
            f'<svg xmlns="http://www.w3.org/2000/svg" width="{150 * max(filled) + 30}" '
            f'height="{70 * len(filled)}" font-family="sans-serif" font-size="12" '
            f'text-anchor="middle"><g fill="none" stroke="#567">{"".join(edges)}</g>'
            f"{''.join(boxes)}</svg>"
        )
