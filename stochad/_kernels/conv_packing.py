"""The plan of a convolution on packed weights, which conv_packed.h carries out.

The output is a sum over the *source* channels for each *result* channel. Those are the input's
channels and the filters, or for the input's gradient the other way round.
"""

from __future__ import annotations

import functools
import itertools
import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

#: A box's sums, and its frames for one block of source channels, aim at these sizes in bytes.
SUM_BYTES, FRAME_BYTES = 64 << 10, 128 << 10
#: A sum takes about this many terms from each block.
BLOCK_TERMS = 256
#: With more result channels, GEMM shares its copy of the input among enough of them.
MOST_RESULTS = 192
#: With fewer positions or products in all, packing the weights takes longer than it saves.
FEWEST_POSITIONS, FEWEST_PRODUCTS = 512, 1 << 19
CACHE_LINE = 64


class Slide(NamedTuple):
    """How the kernel slides along one axis."""

    size: int
    kernel: int
    out: int
    stride: int
    dilation: int
    before: int


class Axis(NamedTuple):
    """Point i of a box reads from i * step + origin on, and has `spread` results: its phases."""

    box: int
    boxes: int
    frame: int
    step: int
    spread: int
    origin: int


class Packing(NamedTuple):
    backwards: bool
    axes: tuple[Axis, ...]
    #: The result channels come in `panels` of `width`, and the sources in `blocks` of `block`.
    results: int
    width: int
    panels: int
    block: int
    blocks: int
    #: The elements of one channel's frame.
    region: int
    #: The taps by phase, where each phase begins among them, and for each tap and then each
    #: channel of a block, its offset in the frames.
    taps: NDArray[np.intp]
    starts: NDArray[np.intp]
    offsets: NDArray[np.intp]

    def packed(self, w: NDArray[Any], groups: int) -> NDArray[Any]:
        """Return the weights as groups x blocks x panels x taps x block x width."""
        w = w.reshape(groups, -1, w.shape[1], len(self.taps))
        w = w.transpose((0, 3, 1, 2) if self.backwards else (0, 3, 2, 1))
        shape = (*w.shape[:2], self.blocks * self.block, self.panels * self.width)
        padded = np.zeros(shape, w.dtype)
        padded[:, :, : w.shape[2], : w.shape[3]] = w
        cut = padded.reshape(*shape[:2], self.blocks, self.block, self.panels, self.width)
        memory = np.empty(cut.nbytes + CACHE_LINE, np.uint8)
        out = memory[-memory.ctypes.data % CACHE_LINE :][: cut.nbytes].view(w.dtype)
        ordered = cut[:, self.taps].transpose(0, 2, 4, 1, 3, 5)
        out.reshape(ordered.shape)[...] = ordered
        return out

    def unpacked(self, sums: NDArray[Any]) -> NDArray[Any]:
        """From groups x panels x (channels x taps) x width, return the kernel's gradient."""
        groups, _, terms, _ = sums.shape
        return sums.transpose(0, 1, 3, 2).reshape(groups, -1, terms)[:, : self.results]


def _pieces(total: int, most: int) -> int:
    return -(-total // max(most, 1))


def _taps_along(slide: Slide, backwards: bool) -> list[tuple[int, int]]:
    """Return each tap's phase, and where in the source it reads for point 0."""
    places = [tap * slide.dilation - slide.before for tap in range(slide.kernel)]
    return [(x % slide.stride, -(x // slide.stride)) if backwards else (0, x) for x in places]


def _axes(slides: tuple[Slide, ...], backwards: bool, positions: int) -> tuple[Axis, ...]:
    """Outer axes are cut first, to keep rows long."""
    spreads = [x.stride if backwards else 1 for x in slides]
    extents = [_pieces(x.size, x.stride) if backwards else x.out for x in slides]
    axes, room = [], positions // math.prod(spreads)
    for i, slide in enumerate(slides):
        reads, step = [x for _, x in _taps_along(slide, backwards)], slide.stride // spreads[i]
        box = _pieces(extents[i], _pieces(extents[i], room // math.prod(extents[i + 1 :])))
        frame = (box - 1) * step + max(reads) - min(reads) + 1
        axes.append(Axis(box, _pieces(extents[i], box), frame, step, spreads[i], min(reads)))
    return tuple(axes)


@functools.lru_cache(256)
def packing_for(
    backwards: bool,
    slides: tuple[Slide, ...],
    batch: int,
    channels: int,
    filters: int,
    itemsize: int,
    vector_bytes: int,
) -> Packing | None:
    """Return None where another route is sooner."""
    sources, results = (filters, channels) if backwards else (channels, filters)
    lanes, taps = vector_bytes // itemsize, math.prod(x.kernel for x in slides)
    positions = batch * math.prod(x.out for x in slides)
    if positions < FEWEST_POSITIONS or positions * taps * channels * filters < FEWEST_PRODUCTS:
        return None
    overlaps = taps > math.prod(x.stride for x in slides)  # If not, GEMM copies nothing twice.
    if not (overlaps and lanes // 2 < results <= MOST_RESULTS and taps <= 4 * BLOCK_TERMS):
        return None
    # Six rows of sums must fit in the registers, of which AVX-512 has twice as many.
    widths = [lanes * vectors for vectors in ((4, 2, 1) if vector_bytes == 64 else (2, 1))]
    width = min(widths, key=lambda x: _pieces(results, x) * (x + lanes / 3))
    panels = _pieces(results, width)
    axes = _axes(slides, backwards, max(SUM_BYTES // (panels * width * itemsize), 96))
    frame, phases = math.prod(x.frame for x in axes), math.prod(x.spread for x in axes)
    if frame > taps * math.prod(x.box for x in axes):  # mostly gaps
        return None
    # With an odd number of cache lines, the channels fall into different sets of the cache.
    region = (_pieces(frame * itemsize, CACHE_LINE) | 1) * CACHE_LINE // itemsize
    most = max(min(BLOCK_TERMS * phases // taps, FRAME_BYTES // (region * itemsize), sources), 1)
    block = min(range(most, most // 2, -1), key=lambda x: _pieces(sources, x) * x)
    places = np.array([*itertools.product(*[_taps_along(x, backwards) for x in slides])])
    phase = np.ravel_multi_index(tuple(places[..., 0].T), [x.spread for x in axes])
    within = places[..., 1] - [x.origin for x in axes]
    offset = np.ravel_multi_index(tuple(within.T), [x.frame for x in axes])
    order = np.argsort(phase, kind="stable")
    starts = np.searchsorted(phase[order], np.arange(phases + 1))
    offsets = (offset[order, None] + region * np.arange(block)).ravel()
    sizes = results, width, panels, block, _pieces(sources, block), region
    return Packing(backwards, axes, *sizes, order, starts, offsets)
