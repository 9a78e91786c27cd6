"""Single runs, and editing a derivative by hand."""

import numpy as np
import pytest

import stochad as sa
from tests.exact import assert_unbiased


@pytest.mark.parametrize("seed", range(3))
def test_a_binomial_jumps_as_in_the_paper(seed):
    up, down = (
        sa.stochastic_triple(lambda p, rng: rng.binomial(10, p), 0.4, rng=seed, direction=sign)
        for sign in (1, -1)
    )
    assert isinstance(up, sa.TripleArray)
    assert up.value.dtype == np.int64
    assert up.perturbations() == [(1, pytest.approx((10 - up.value) / 0.6))]
    assert down.perturbations() == [(-1, pytest.approx(down.value / 0.4))]


def test_linear_operations_keep_every_jump():
    def program(p, rng):
        return 2 * rng.poisson(p * np.arange(1, 4)).sum() - p

    t = sa.stochastic_triple(program, 0.0)
    assert sorted(t.perturbations()) == [(2, 1), (2, 2), (2, 3)]
    assert sa.derivative_contribution(t) == 11


@pytest.mark.parametrize(("alternatives", "kept"), [(1, 1), (2, 2), (None, 3)])
def test_other_operations_prune_and_keep_the_total_weight(alternatives, kept):
    t = sa.stochastic_triple(
        lambda p, rng: np.exp(rng.poisson(p * np.arange(1, 4)).sum()),
        0.0,
        alternatives=alternatives,
    )
    changes, weights = zip(*t.perturbations(), strict=True)
    assert changes == pytest.approx([np.e - 1] * kept)
    assert sum(weights) == pytest.approx(6)


def test_jumps_of_one_draw_cancel():
    t = sa.stochastic_triple(lambda p, rng: np.exp((x := rng.poisson(p)) - x), 1.0)
    assert t.perturbations() == []


def test_trees_and_printing():
    out = sa.stochastic_triple(
        lambda p, rng: {"counts": rng.poisson(p), "rest": (-p[1], 7)}, np.zeros(2), direction=[0, 2]
    )
    assert str(out["counts"]) == "[0 + 0ε, 0 + 0ε + (1 with probability 2ε)]"
    assert [t.perturbations() for t in out["counts"]] == [[], [(1, 2)]]
    assert [str(t) for t in out["rest"]] == ["-0 - 2ε", "7 + 0ε"]
    assert sa.derivative_contribution(out)["counts"].tolist() == [0, 2]
    with pytest.raises(sa.InvalidValueError, match="direction"):
        sa.stochastic_triple(lambda p, rng: p, np.zeros(2))
    with pytest.raises(sa.InvalidTypeError, match="stochastic_triple"):
        sa.derivative_contribution(1.0)


def test_stop_gradient_drops_tangents_and_jumps():
    t = sa.stochastic_triple(lambda p, rng: float(sa.stop_gradient(p + rng.poisson(p))), 1.0)
    assert sa.derivative_contribution(t) == 0


def test_smooth_is_unbiased_before_a_linear_function():
    e = sa.derivative_estimate(lambda p, rng: p * sa.smooth(rng.poisson(p) ** 2), 2.0, rng=0)
    assert_unbiased(e, 16.0)


def test_new_weight_restores_the_derivative_of_a_choice():
    def program(p, rng):
        chances = np.stack([p, 1 - p])
        k = rng.categorical(sa.stop_gradient(chances))
        return (3 + 2 * k) * sa.new_weight(chances[k])

    assert_unbiased(sa.derivative_estimate(program, 0.3, samples=20_000, rng=0), -2.0)
    assert sa.jvp(sa.new_weight, (0.0,), (1.0,)) == (1, 0)
