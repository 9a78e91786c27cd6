"""What differs between the C for a processor and the CUDA C++ for a GPU."""

from __future__ import annotations

import functools
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from stochad._compile.ir import Site
from stochad._compile.operations import EXPRESSIONS, Expression

HEADERS = Path(__file__).parents[1] / "_kernels"
#: As for C, nothing may change a result: the one option forbids fused multiply-add.
CUDA_OPTIONS = ("--fmad=false",)


class Dialect(NamedTuple):
    #: Gives the lines up to the body of `sample`, from a tangent's doubles, the count of blocks of
    #: memory, and whether there are jumps.
    opening: Callable[[int, int, bool], list[str]]
    expressions: Mapping[str, Expression]
    #: The work of operations whose time grows with their arguments, where that must be limited.
    work: Mapping[str, str]
    #: Gives the lines that enter a record: of a site's number, the site, its features (None for
    #: a constant), its innovations and its drifts.
    record: Callable[[int, Site, Sequence[str | None], Sequence[str], Sequence[str]], Iterator[str]]
    #: The most bytes of arrays on the stack.
    stack: int
    has_lanes: bool


def _c_opening(width: int, _blocks: int, _jumps: bool) -> list[str]:
    return [
        f"#define WIDTH {width}",
        '#include "native_math.h"',
        "",
        "int sample(run_t *run, uint64_t key, double row) {",
        "    ahead_t ahead;",
        "    ahead.first = -AHEAD;",
    ]


def _c_record(
    number: int,
    site: Site,
    features: Sequence[str | None],
    innovations: Sequence[str],
    drifts: Sequence[str],
) -> Iterator[str]:
    """A site collects records, which are then added up in vector lanes."""
    yield f"if (run->sites[{number}].data) {{"
    yield f"    site_t *site = run->sites + {number};"
    yield "    double *at = site->data + site->filled;"
    yield "    at[0] = row;"
    for k, x in enumerate([*features, *innovations]):
        if x is not None:
            yield f"    at[{k + 1} * PITCH] = {x};"
    first = f"site->data + {site.features + site.parts + 1} * PITCH"
    for k, x in enumerate(drifts):
        yield f"    ((tangent *)({first}))[{k} * PITCH + site->filled] = {x};"
    yield f"    if (++site->filled == RECORDS) run->flush(run, {number});"
    yield "}"


def _cuda_opening(width: int, blocks: int, jumps: bool) -> list[str]:
    return [
        f"/* Build with NVRTC or nvcc, and {' '.join(CUDA_OPTIONS)}. The program is at the end. */",
        f"#define WIDTH {width}",
        f"#define BLOCKS {blocks}",
        f"#define JUMPS {int(jumps)}",
        with_headers("gpu_dialect.h", "gpu_kernels.h"),
        "STATIC int sample(run_t *run, uint64_t key, double row) {",
    ]


def _cuda_record(
    number: int,
    _site: Site,
    features: Sequence[str | None],
    innovations: Sequence[str],
    drifts: Sequence[str],
) -> Iterator[str]:
    def doubles(values: Sequence[str | None]) -> str:
        return ", ".join(f"(double){x or 0}" for x in values)

    yield "{"
    yield f"    const double features[] = {{{doubles(features)}}};"
    yield f"    const double innovations[] = {{{doubles(innovations)}}};"
    if drifts:
        yield f"    const tangent drifts[] = {{{', '.join(drifts)}}};"
    yield f"    enter(run, {number}, features, innovations, {'drifts' if drifts else 'nullptr'});"
    yield "}"


@functools.cache
def with_headers(*names: str) -> str:
    """Return some headers as one text, in which each that they include stands once."""
    seen = set[str]()

    def text_of(name: str) -> str:
        if name in seen:
            return ""
        seen.add(name)
        text = (HEADERS / name).read_text(encoding="utf-8")
        return re.sub(r'^#include "(.*)"$', lambda found: text_of(found[1]), text, flags=re.M)

    # CuPy writes the text to a file in the locale's encoding. Only comments have other letters.
    return "\n".join(map(text_of, names)).encode("ascii", "namereplace").decode()


def _wrapping(op: str, text: str) -> Expression:
    """CUDA has no -fwrapv, so integers wrap around only without a sign."""
    return EXPRESSIONS[op]._replace(whole=f"(int64_t)({text})")


C = Dialect(_c_opening, EXPRESSIONS, {}, _c_record, 1 << 16, True)
CUDA = Dialect(
    _cuda_opening,
    EXPRESSIONS
    | {
        "add": _wrapping("add", "(uint64_t){0} + (uint64_t){1}"),
        "subtract": _wrapping("subtract", "(uint64_t){0} - (uint64_t){1}"),
        "multiply": _wrapping("multiply", "(uint64_t){0} * (uint64_t){1}"),
        "square": _wrapping("square", "(uint64_t){0} * (uint64_t){0}"),
        "negative": _wrapping("negative", "0 - (uint64_t){0}"),
        "absolute": _wrapping("absolute", "{0} < 0 ? 0 - (uint64_t){0} : (uint64_t){0}"),
        "ahead": Expression("tabled({0}, uniform_at(key, {1}))"),
        "guessed": Expression("{0} != 0"),
    },
    {
        "hypergeometric": "20 * sqrt(clamp({3}, 0, smaller({1}, {2})))",
        "gamma": "10 * sqrt(clamp({1}, 0, HUGE_SHAPE))",
        "beta": "10 * sqrt(clamp(smaller({1}, {2}), 0, HUGE_SHAPE))",
    },
    _cuda_record,
    1 << 11,
    False,
)
