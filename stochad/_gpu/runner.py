"""Runs compiled samples on a GPU, as `native.Runner` does on a thread, and reduces them there."""

from __future__ import annotations

import math
import weakref
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from stochad._compile.render import Kernel
from stochad._gpu.device import Device, Memory
from stochad._kernels.native import Terms
from stochad._types import Floats

#: The counted work that one sample may take with its replays, and that a launch may.
SAMPLE_WORK, LAUNCH_WORK = 200_000_000, 50_000_000_000
#: The bytes that a thread has at first for its arrays and jumps, and the most that it gets.
FIRST_ROOM, MOST_ROOM = 1 << 12, 1 << 24
#: The shares of the GPU's memory, and of what is free, that all the threads may have for that.
OF_TOTAL, OF_FREE = 1 / 8, 1 / 2
#: A thread of the reduction takes this many samples, or tables of their moments.
FAN = 64
#: As in tails.h and native.h.
ROWS, STOPPED = 5, -1
_NO_FAULT = 2**64 - 1
#: The room that a kernel's samples have needed, from which its next chunk starts.
_rooms = weakref.WeakKeyDictionary[Kernel, int]()


class Tables(NamedTuple):
    """The `tables_t` of gpu_kernels.h."""

    values: Memory
    tangents: Memory
    scores: Memory
    totals: Memory
    drifts: Memory
    rarities: Memory
    outputs: int
    width: int
    directions: int
    columns: int
    rare: int


class Reduction(NamedTuple):
    """Tables of moments, as in tails.pyx. Two have a column for each result and direction."""

    results: Floats
    tangents: Floats
    estimates: Floats
    scores: Floats
    rarities: Floats


def row_shapes(kernel: Kernel, outputs: int, columns: int) -> dict[str, tuple[int, ...]]:
    """Return the shape of a sample's row in each table."""
    return {
        "values": (outputs,),
        "tangents": (outputs, kernel.width),
        "scores": (kernel.width,),
        "totals": (columns,),
        "drifts": (columns, kernel.width),
        "rarities": (len(kernel.rare),),
    }


class GpuRunner:
    """How samples are cut into launches changes no result, so it may depend on the GPU."""

    def __init__(self, kernel: Kernel, terms: Terms, watch: Callable[[float], object]) -> None:
        self.kernel, self.terms, self.watch = kernel, terms, watch
        device = self.device = Device(kernel.source)
        self.data = [device.upload(x) for x in kernel.data]
        self.constants, self.addresses = device.upload(kernel.constants), device.fields(self.data)
        self.packed = device.upload(terms.packed), device.upload(terms.starts)
        self.room = _rooms.get(kernel, FIRST_ROOM if kernel.blocks or kernel.jumps else 0)
        self.work, self.count = 0.0, 0
        self.tables: Tables | None = None

    def take(
        self,
        key: int,
        start: int,
        count: int,
        outputs: int,
        parameters: Floats,
        seeds: Floats | None = None,
        stride: int = 1,
        directions: int = 0,
        alternatives: int = 0,
    ) -> tuple[int, int] | None:
        """As `Runner.take`. The fault is STOPPED if a sample had too much work for a thread."""
        device, kernel, columns = self.device, self.kernel, self.terms.columns
        self.count, self.tables = count, None  # CuPy can then use their memory again.
        shapes = row_shapes(kernel, outputs, columns).items()
        self.tables = Tables(
            **{name: device.empty(count * math.prod(shape)) for name, shape in shapes},
            outputs=outputs, width=kernel.width, directions=directions, columns=columns,
            rare=len(kernel.rare),
        )  # fmt: skip
        given = [self._doubles(parameters), self._doubles(seeds)]
        common = [
            *self.tables, self.constants, *given, self.addresses, *self.packed,
            self.terms.tabulated, alternatives, key, start, stride,
        ]  # fmt: skip
        spare = 8 * outputs * (1 + kernel.width) * kernel.jumps
        first, most, budget = 0, count, int(min(OF_TOTAL * device.total, OF_FREE * device.free))
        while first < count:
            fit = budget // max(spare + self.room, 1)
            end = min(first + max(min(most, fit), 1), count)
            work, fault, too_busy, too_small = self._launch(common, first, end, spare)
            if too_busy and end - first > 1:
                most = (end - first) // 4
            elif too_small and self.room < MOST_ROOM:
                self.room = min(max(4 * self.room, 2 ** (too_small.bit_length() + 1)), MOST_ROOM)
                _rooms[kernel] = self.room
            elif fault != _NO_FAULT:
                row, number = divmod(fault, 1 << 32)
                return number - 1, start + row * stride
            else:
                first, self.work = end, self.work + work
            self.watch(self.work)
        return None

    def _doubles(self, x: Floats | None) -> Memory | int:
        return 0 if x is None else self.device.upload(np.asarray(x, float))

    def _launch(self, common: list[Memory | int], first: int, end: int, spare: int) -> list[int]:
        """Run some rows, and return their `report_t`."""
        device, room = self.device, spare + self.room
        memory, report = (
            device.empty((end - first) * room // 8),
            device.fields([0, _NO_FAULT, 0, 0]),
        )
        limits = room, spare, SAMPLE_WORK, LAUNCH_WORK
        device.launch("take", end - first, [*common, first, end, memory, *limits, report])
        return device.download(report, 4).tolist()

    def rows(self, table: str, most: float = math.inf) -> Floats:
        """Fetch the first rows of one of the tables."""
        assert self.tables is not None
        shape = row_shapes(self.kernel, self.tables.outputs, self.tables.columns)[table]
        shape = int(min(self.count, most)), *shape
        words = self.device.download(getattr(self.tables, table), math.prod(shape))
        return words.view(np.float64).reshape(shape)

    values = property(lambda self: self.rows("values"))
    tangents = property(lambda self: self.rows("tangents"))
    scores = property(lambda self: self.rows("scores"))
    totals = property(lambda self: self.rows("totals"))
    drifts = property(lambda self: self.rows("drifts"))
    rarities = property(lambda self: self.rows("rarities").sum(axis=0))

    def reduced(self, weights: Floats | None, coefficients: Floats) -> Reduction:
        """Return the moments of the last samples. The kernel `combine` explains the arguments."""
        device, tables, count = self.device, self.tables, self.count
        assert tables is not None
        directions, controls, results = coefficients.shape
        assert (directions, controls) == (tables.directions, 1 + 2 * tables.columns)
        ends = np.cumsum([results, *[results * directions] * 2, directions, tables.rare]).tolist()
        width, span = ends[-1], 1
        given = [self._doubles(weights), self._doubles(coefficients)]
        level = device.empty(count * width)
        device.launch("combine", count, [*tables, *given, results, count, width, level])
        while span == 1 or span < count:
            threads = -(-count // (span * FAN)) * width
            above = device.empty(ROWS * threads)
            device.launch("reduce", threads, [level, above, count, width, span, FAN])
            level, span = above, span * FAN
        table = device.download(level, ROWS * width).view(np.float64).reshape(ROWS, width)
        return Reduction(*map(np.ascontiguousarray, np.split(table, ends[:-1], axis=1)))
