"""Generated programs against their true derivatives. `make soak` checks thousands more."""

import contextlib
import re

import numpy as np
import pytest

import stochad as sa
from tests.chains import LOOPS, Chain
from tests.exact import Enumerator, OutOfReach, expectation
from tests.programs import GRAMMARS, SAMPLED, Program
from tests.unbiased import OPTIONS, WAYS, among, check_exactly, check_statistically, pooled


def checked(grammar, count, check, label):
    """Return `check(program, i)` for the first `count` programs that are within its reach."""
    results = []
    for i in range(4 * count + 4):
        program = (GRAMMARS | SAMPLED | LOOPS)[grammar].program(f"{label} {i}")
        print(program)  # Pytest shows it on a failure.
        with contextlib.suppress(OutOfReach):
            results.append(check(program, i))
        if len(results) == count:
            return results
    pytest.fail(f"only {len(results)} of {i + 1} programs were within reach")


@pytest.mark.parametrize(("grammar", "way"), [(g, w) for g in GRAMMARS for w in among(WAYS, g)])
def test_a_sample_has_exactly_the_true_mean(grammar, way):
    count = 1 if "alone" in way else {"arrays": 8, "unbounded": 2}.get(grammar, 4)
    checked(grammar, count, lambda program, _: check_exactly(program, way, 250), way)


@pytest.mark.parametrize(
    ("grammar", "count", "bound", "most"),
    [
        ("arrays", 15, 0.005, 10_000),
        ("unbounded", 10, 0.005, 10_000),
        ("long arrays", 5, 0.01, 1000),
        ("branches", 5, 0.025, 2000),
        ("long branches", 3, 0.025, 1000),
        ("narrowed noise", 8, 0.01, 4000),
        ("absorbed noise", 12, 0.01, 4000),
        ("noise and branches", 8, 0.025, 1000),
    ],
)
def test_estimates_with_a_bounded_standard_error(grammar, count, bound, most):
    def check(program, i):
        options = among(OPTIONS, grammar)
        return check_statistically(program, options[i % len(options)], bound, most, i)

    miss = pooled(checked(grammar, count, check, "sampled"))
    assert not miss.shows_bias, miss


@pytest.mark.parametrize("seed", range(10))
def test_the_score_function_gives_the_same_in_both_modes(seed):
    program = GRAMMARS["arrays"].program(seed)
    options = {"samples": 6000, "rng": 0, "method": "score", "control_variate": False}
    forward, reverse = (
        sa.derivative_estimate(program, program.point, mode=m, **options)
        for m in ("forward", "reverse")
    )
    np.testing.assert_allclose(reverse.derivative, forward.derivative, rtol=1e-8, atol=1e-9)
    np.testing.assert_allclose(reverse.stderr, forward.stderr, rtol=1e-6, atol=1e-6)


def test_the_grammar_nests_and_leaves_its_blocks():
    text = "".join(GRAMMARS["branches"].program(seed).source for seed in range(60))
    for pattern in [
        "  break",
        "  continue",
        "elif ",
        " {8}return",
        " {8}while ",
        " {8}if ",
        "try:",
    ]:
        assert re.search(pattern, text), pattern


@pytest.mark.parametrize(
    ("statements", "live"),
    [
        ("a2 = np.sin(k1)", True),
        ("a3 = np.sin(k1)", False),
        ("a3 = np.sin(k1)\n    a2 = a3 - a3", False),
        ("if k1 > 1:\n        a2 = 2 * a2", False),
    ],
)
def test_dead_statements_are_noticed(statements, live):
    start = "def program(p, rng):\n    k1 = rng.bernoulli(p[0])\n"
    first = "" if "a2 = a3" in statements or live else "    a2 = p[1]\n"
    assert Program(f"{start}{first}    {statements}\n    return [a2 + k1]\n").is_live() == live


@pytest.mark.parametrize("stops", [False, True])
@pytest.mark.parametrize("seed", range(3))
def test_dynamic_programming_agrees_with_enumeration(seed, stops):
    step = LOOPS["long branches"].program(seed).source.split("\ndef program")[0]
    chain = Chain(step, 3, stops)
    np.testing.assert_allclose(chain.mean(chain.point), expectation(chain, chain.point), 1e-10)


@pytest.mark.parametrize(
    "draw",
    [
        lambda rng: rng.binomial(2, np.float64(0.5)),
        lambda rng: rng.binomial(2, 0.5, size=1),
        lambda rng: rng.poisson(1.0),
        lambda rng: rng.geometric(0.5),
        lambda rng: rng.negative_binomial(2, 0.5),
        lambda rng: rng.hypergeometric(2, 2, 2),
        lambda rng: rng.integers(0, 3),
        lambda rng: rng.choice(2, p=[0.5, 0.5]),
        lambda rng: rng.choice([2, 3], p=[0.5, 0.5]),
        lambda rng: rng.random() < 0.5,
        lambda rng: rng.random() >= 0.5,
        lambda rng: rng.random() < np.float64(0.5),
        lambda rng: rng.random() >= np.float64(0.5),
        lambda rng: rng.random(2) < 0.5,
    ],
)
def test_enumerated_draws_have_the_types_of_numpys(draw):
    assert type(draw(Enumerator([]))) is type(draw(np.random.default_rng(0)))
