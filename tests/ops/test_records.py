import gc
import itertools
import sys
import warnings

import numpy as np
import pytest
from numpy.testing import assert_allclose

import stochad as sa
from stochad import _core, _ops
from stochad._modes.tangents import push_tangent
from stochad._ops.base import Elementwise, Mixing, Op, Structural
from stochad._ops.special import Fixed
from tests.ops.checks import (
    assert_same,
    check_jvp,
    check_second_order,
    directions,
    in_arguments,
    run_traced,
)
from tests.ops.records import RECORDS


def over(records):
    return pytest.mark.parametrize("record", records, ids=lambda record: record.name)


every_record = over(RECORDS)
differentiable = over([record for record in RECORDS if record.floats])


def subsets(items):
    return [c for n in range(len(items)) for c in itertools.combinations(items, n + 1)]


def strided(x):
    return np.stack([x, x], axis=-1)[..., 0]


VARIANTS = {
    "float64": lambda x: x,
    "float32": lambda x: x.astype(np.float32),
    "int64": lambda x: np.asarray(np.ceil(2 * x), np.int64),
    "int8": lambda x: np.asarray(np.ceil(2 * x), np.int8),
    "bool": lambda x: np.asarray(x > 0.3),
    "strided": strided,
    "empty": lambda x: x[:0] if x.ndim else x,
}


@every_record
def test_value_and_dtype(record):
    for name, variant in VARIANTS.items():
        args = [variant(x) if x.dtype.kind == "f" else x for x in record.args]
        before = [x.copy() for x in args]
        with warnings.catch_warnings(action=None if name == "float64" else "ignore"):
            try:
                expected = record.expected(*args)
            except (TypeError, ValueError, IndexError, ZeroDivisionError):
                assert name not in ("float64", "float32", "strided")
                continue
            assert_same(run_traced(record.function, args)[0], expected)
        for x, original in zip(args, before, strict=True):
            np.testing.assert_array_equal(x, original)


@over([record for record in RECORDS if record.bad])
def test_bad_input_raises_as_in_numpy(record):
    for bad in record.bad:
        with pytest.raises((TypeError, ValueError, IndexError)) as reference:
            bad(*record.args)
        kind = next(k for k in (TypeError, ValueError, IndexError) if issubclass(reference.type, k))
        with pytest.raises(kind):
            run_traced(bad, record.args)


@differentiable
def test_jvp(record):
    for positions in subsets(record.floats):
        check_jvp(*in_arguments(record, positions))


@differentiable
def test_second_order(record):
    check_second_order(*in_arguments(record, record.floats))


@differentiable
def test_float32_tangents(record):
    function, args = in_arguments(record, record.floats)
    tangents = directions(args, 1)
    value, tangent = sa.jvp(function, [x.astype(np.float32) for x in args], tangents)
    assert value.dtype.kind != "f" or tangent.dtype == value.dtype
    assert_allclose(tangent, sa.jvp(function, args, tangents)[1], rtol=1e-4, atol=1e-5)


def rows(x):
    """Return three valid variations of an argument."""
    if x.dtype.kind == "f":
        return np.stack([x, 0.9 * x, np.flip(x)])
    return np.stack([x, np.roll(x, 1), np.flip(x)])


@every_record
def test_vmap(record):
    for positions in subsets([i for i in range(len(record.args)) if i not in record.static]):
        stacks = [rows(x) if i in positions else x for i, x in enumerate(record.args)]
        expected = [
            record.expected(*[x[k, ...] if i in positions else x for i, x in enumerate(stacks)])
            for k in range(3)
        ]

        def function(*args, positions=positions):
            # NumPy has no hook for a plain table with a traced index.
            like = args[positions[0]]
            return record.function(*[np.asarray(x, like=like) for x in args])

        axes = tuple(0 if i in positions else None for i in range(len(stacks)))
        assert_same(sa.vmap(function, axes)(*stacks), np.stack(expected))


@differentiable
def test_vmap_over_directions(record):
    function, args = in_arguments(record, record.floats)
    seeds = [directions(args, seed) for seed in range(2)]
    push = lambda *tangents: sa.jvp(function, args, tangents)[1]  # noqa: E731
    got = sa.vmap(push)(*map(np.stack, zip(*seeds, strict=True)))
    assert_same(got, np.stack([push(*tangents) for tangents in seeds]))


def unbroadcast(g, shape):
    g = np.broadcast_to(g, np.broadcast_shapes(np.shape(g), shape))
    g = g.sum(tuple(range(g.ndim - len(shape))))
    return g.sum(tuple(k for k, length in enumerate(shape) if length == 1), keepdims=True)


def scrambled(x):
    """Return something of x's shape and dtype with other values."""
    x = np.asarray(x)
    return np.full_like(x, np.nan) if x.dtype.kind == "f" else (x == 0).astype(x.dtype)


@every_record
def test_vjp_is_the_adjoint_and_reads_what_it_says(record):
    for op, args, params, out in run_traced(record.function, record.args)[1]:
        (g,) = directions([np.asarray(out)], 3)
        for i, t in enumerate(directions(map(np.asarray, args), 4)):
            tangents = [t if k == i else None for k in range(len(args))]
            forward = push_tangent(op, args, tangents, out, params)
            reads = op.reads(i, len(args))
            *kept, result = (x if k in reads else scrambled(x) for k, x in enumerate([*args, out]))
            with np.errstate(all="ignore"):
                backward = op.vjp(i, g, kept, result, **params)
            assert (forward is None) == (backward is None), op
            if forward is not None:
                tolerance = 1e-12 if forward.dtype == np.float64 else 1e-6
                assert_allclose(
                    np.sum(unbroadcast(backward, t.shape) * t),
                    np.sum(forward * g),
                    rtol=tolerance,
                    atol=tolerance,
                    err_msg=op.name,
                )


def without(axes, x):
    """Return where x has a true element, along its other axes."""
    return np.any(x, axis=tuple(axes))


@every_record
def test_a_change_stays_within_its_core(record):
    for op, args, params, out in run_traced(record.function, record.args)[1]:
        for jumping in subsets(range(len(args))) if isinstance(op, Mixing) else ():
            cores, out_core = op.cores(args, [k in jumping for k in range(len(args))], **params)
            for i in (k for k in jumping if np.size(args[k])):
                changed = np.array(args[i])
                definite = op.name in ("cholesky", "solve")
                changed.flat[-1] = changed.flat[-1] + 1 if definite else not changed.flat[-1]
                other = op(*args[:i], changed, *args[i + 1 :], **params)
                moved = without(out_core, ~np.isclose(other, out, rtol=1e-12, atol=1e-12))
                allowed = np.broadcast_to(without(cores[i], changed != args[i]), moved.shape)
                assert not np.any(moved & ~allowed), op


@every_record
def test_structural_batch_rules_keep_integer_planes(record):
    for op, args, params, _ in run_traced(record.function, record.args)[1]:
        if isinstance(op, Structural):
            mapped = [k in op.moved(len(args)) for k in range(len(args))]
            planes = [
                np.arange(1, 2 * np.size(x) + 1, dtype=np.int32).reshape(2, *np.shape(x))
                if m
                else x
                for x, m in zip(args, mapped, strict=True)
            ]
            loop = [
                op(*[x[k] if m else x for x, m in zip(planes, mapped, strict=True)], **params)
                for k in range(2)
            ]
            assert_same(op.batch(planes, mapped, **params), np.stack(loop).astype(np.int32))


# Found before any test makes one, and whether or not a module names it.
OPERATIONS = {
    x.name
    for x in gc.get_objects()
    if issubclass(type(x), Op) and type(x).__module__.startswith("stochad._ops.")
    if type(x) is not Fixed  # It only guards a parameter that has no rule.
}


def operations_in(modules):
    return {x.name for module in modules for x in vars(module).values() if isinstance(x, Op)}


def test_everything_has_a_record(monkeypatch):
    seen = set()

    def watched(key, entry):
        def call(*args, **kwargs):
            seen.add(key)
            return entry(*args, **kwargs)

        return call

    tables = (_core.UFUNCS, _core.FUNCTIONS, _core.ATTRIBUTES, _core.UFUNC_METHODS)
    wanted = set()
    for table in tables:
        for key, entry in table.items():
            wanted.add(key)
            is_property = isinstance(entry, property)
            spy = property(watched(key, entry.fget)) if is_property else watched(key, entry)
            monkeypatch.setitem(table, key, spy)
    for record in RECORDS:
        seen |= {call[0].name for call in run_traced(record.function, record.args)[1]}

    # Draws and the like have no NumPy counterpart, and are tested with the modes that use them.
    families = [_ops.elementwise, _ops.indexing, _ops.linalg, _ops.reductions, _ops.shape]
    families += [_ops.structural]
    modules = [module for name, module in sys.modules.items() if name.startswith("stochad.")]
    elsewhere = operations_in(modules) - operations_in(families)
    missing = (wanted | OPERATIONS) - elsewhere - seen
    assert not missing


def test_names_are_unique():
    assert len({record.name for record in RECORDS}) == len(RECORDS)


def test_a_rule_that_is_one_percent_wrong_fails():
    x = (np.array([0.3, 1.1]),)
    wrong = Elementwise(np.cos, lambda x: -1.01 * np.sin(x))
    with pytest.raises(AssertionError):
        check_jvp(wrong, x)
    wrong_inside = Elementwise(np.sin, lambda x: wrong(x))
    check_jvp(wrong_inside, x)
    with pytest.raises(AssertionError):
        check_second_order(wrong_inside, x)
