"""Every record's alternatives against plain reruns."""

import numpy as np
import pytest

import stochad as sa
from stochad._duals import triple
from stochad._kernels.jumps import Layer
from stochad._modes.jumps import Jumps, merge
from stochad._modes.triple import NO_LIMIT, TripleTrace
from tests.ops.records import RECORDS

JUMPS = 3


class Following(TripleTrace):
    """Follows every jump, and notes the ones that escape."""

    limit, control = NO_LIMIT, True

    def __init__(self):
        self.escaped = set()

    def escape(self, ids):
        self.escaped.update(np.ravel(ids).tolist())
        return False


def variants(x, rng):
    """Return x under each jump. Swapping elements keeps it in the function's domain."""
    rows = [np.where(rng.random(x.shape) < 0.5, rng.permuted(x, axis=None), x) if x.ndim else x]
    rows += [x, np.flip(x) if x.size > 1 or x.dtype.kind != "f" else x * 0.99]
    return np.stack(rows)


@pytest.mark.parametrize("record", RECORDS, ids=lambda record: record.name)
def test_alternatives_match_a_rerun(record):
    rng = np.random.default_rng(0)
    alts = [
        np.stack([x] * JUMPS) if i in record.static else np.roll(variants(x, rng), i, axis=0)
        for i, x in enumerate(record.args)
    ]
    try:
        with np.errstate(all="raise", under="ignore"):
            expected = [record.expected(*[alt[k] for alt in alts]) for k in range(JUMPS)]
    except (ArithmeticError, ValueError, IndexError, np.linalg.LinAlgError):
        alts = [np.stack([x * 0.99 if x.dtype.kind == "f" else x] * JUMPS) for x in record.args]
        expected = [record.expected(*[alt[0] for alt in alts])] * JUMPS

    with Following() as run:
        born = run.table.give_birth(np.arange(1.0, JUMPS + 1), 1.0)
        ids, args = born.ids[0], []
        for x, alt in zip(record.args, alts, strict=True):
            delta = np.where(alt == x, 0, np.nan_to_num(alt.astype(float) - x))
            layer = Layer(
                run.table, np.broadcast_to(ids.reshape(-1, *[1] * x.ndim), alt.shape), delta
            )
            exact = alt.astype(float) if x.dtype.kind == "f" else None
            running = run.table.weighted([layer], x.shape, True)
            args.append(triple(run, x, None, Jumps([layer], running, 0, alt=exact, merged=True)))
        out = record.function(*args)
        out = out.copy() if isinstance(out, sa.TripleArray) else run.lift(np.asarray(out))
        jumps = out._jumps or Jumps([], np.zeros(out.shape), 0)
        merge(run.table, out.value, jumps)

    for jump, wanted in zip(ids, expected, strict=True):
        if jump not in run.escaped:
            change = run.table.extract(jumps.layers, np.full((1, *out.shape), jump, np.int32))[0]
            finite = np.isfinite(out.value) & np.isfinite(wanted)
            got, wanted = (np.where(finite, x, 0) for x in (out.value + change, wanted))
            np.testing.assert_allclose(got, wanted, rtol=1e-6, atol=1e-6)
    # Nothing was pruned, so the control variate has nothing to correct.
    np.testing.assert_allclose(run.residual(out.value, jumps), 0, atol=1e-5)
