"""The ledger's sums against NumPy's interpolation, and its guards."""

import numpy as np
import pytest

from stochad._kernels.ledger import Ledger

KNOTS = np.array([-1.0, 0.0, 0.5, 2.0])
MEAN, COUNT, TOTAL = 0, 2, 3  # places in the state of a single channel


def ledger_of(count, source, damped=False, **options):
    return Ledger(count, [1], [(0, source, len(KNOTS), damped)], KNOTS, **options)


def hats(x):
    return np.stack([np.interp(x, KNOTS, unit) for unit in np.eye(len(KNOTS))], axis=-1)


def draws(count):
    """Five draws' innovations, means, spreads, steps, values and drifts."""
    fields = np.random.default_rng(0).normal(size=(5, 6, count, 1))
    fields[:, 2] = 1 + fields[:, 2] ** 2
    return fields


@pytest.mark.parametrize("batched", [False, True])
@pytest.mark.parametrize("damped", [False, True])
@pytest.mark.parametrize("source", [MEAN, COUNT, TOTAL])
def test_the_sums_use_the_state_before_each_draw(source, damped, batched):
    fields = draws(300)
    innovation, mean, spread, step, _, drift = fields[..., 0].transpose(1, 0, 2)
    before = {MEAN: mean, COUNT: 0 * step + np.arange(5)[:, None], TOTAL: step.cumsum(0) - step}
    weights = hats(before[source]) / (spread[..., None] if damped else 1)
    table = np.arange(8.0).reshape(4, 2)
    apart = ledger_of(300, source, damped, batched=batched, most_logged=1500)
    added = ledger_of(300, source, damped, batched=batched, table=table)
    for draw in fields:
        apart.enter(0, tuple(draw))
        added.enter(0, tuple(draw))
    (again := ledger_of(300, source, damped)).replay(apart.events())
    for name, each in ("totals", innovation), ("drifts", drift):
        expected = np.sum(weights * each[..., None], axis=0)
        np.testing.assert_allclose(getattr(apart, name), expected, atol=1e-12)
        np.testing.assert_allclose(getattr(again, name), expected, atol=1e-12)
        np.testing.assert_allclose(getattr(added, name), expected @ table, atol=1e-12)


def test_a_full_log_says_so():
    ledger = ledger_of(3, MEAN, most_logged=4)
    for draw in draws(3):
        ledger.enter(0, tuple(draw))
    assert not ledger.logs and len(ledger.events()) == 4


@pytest.mark.parametrize(
    "misuse",
    [
        lambda: ledger_of(3, 5),
        lambda: ledger_of(3, MEAN, table=np.ones((3, 1))),
        lambda: Ledger(3, [1], [(0, MEAN, 3, False)], KNOTS),
        lambda: Ledger(3, [1000], [], []),
        lambda: ledger_of(2, MEAN).enter(0, tuple(draws(3)[0])),
        lambda: ledger_of(3, MEAN).enter(0, tuple(draws(3)[0]), 1),
        lambda: ledger_of(3, MEAN).enter(0, (*draws(3)[0, :5], np.ones((2, 1)))),
        lambda: ledger_of(3, MEAN).replay(np.zeros((1, 4))),
        lambda: ledger_of(3, MEAN).replay(np.full((1, 9), 3.0)),
    ],
)
def test_what_does_not_fit_is_refused(misuse):
    with pytest.raises(ValueError, match=r"fit|broadcast|no log"):
        misuse()
