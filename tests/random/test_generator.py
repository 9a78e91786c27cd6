import itertools

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

import stochad as sa
from stochad._random.generator import Generator

DRAWS = 20_000
LEVEL = 1e-4
TABLE = np.arange(12.0).reshape(3, 4)


def fits(counts, chances):
    return stats.chisquare(counts, np.sum(counts) * np.asarray(chances)).pvalue > LEVEL


@pytest.mark.parametrize(
    ("name", "args", "law"),
    [
        ("bernoulli", (0.3,), stats.bernoulli(0.3)),
        ("binomial", (40, 0.7), stats.binom(40, 0.7)),
        ("binomial", (10**9, 0.2), stats.binom(10**9, 0.2)),
        ("poisson", (), stats.poisson(1)),
        ("poisson", (1e9,), stats.poisson(1e9)),
        ("geometric", (0.1,), stats.geom(0.1)),
        ("negative_binomial", (2.5, 0.2), stats.nbinom(2.5, 0.2)),
        ("integers", (-2, 5), stats.randint(-2, 5)),
        ("choice", (6,), stats.randint(0, 6)),
        ("categorical", ([1, 3, 3, 1],), stats.binom(3, 0.5)),
        ("random", (), stats.uniform()),
        ("uniform", (2, 5), stats.uniform(2, 3)),
        ("normal", (1, 2), stats.norm(1, 2)),
        ("standard_normal", (), stats.norm()),
        ("lognormal", (0, 0.5), stats.lognorm(0.5)),
        ("exponential", (2,), stats.expon(scale=2)),
        ("standard_exponential", (), stats.expon()),
        ("gamma", (0.5, 2), stats.gamma(0.5, scale=2)),
        ("standard_gamma", (3,), stats.gamma(3)),
        ("beta", (2, 0.5), stats.beta(2, 0.5)),
    ],
)
def test_goodness_of_fit(name, args, law):
    x = getattr(Generator(0), name)(*args, size=DRAWS)
    edges = np.unique(law.ppf(np.linspace(0.002, 0.998, 40)))
    edges = edges[law.cdf(edges) < 1]
    assert fits(np.bincount(np.searchsorted(edges, x)), np.diff([0, *law.cdf(edges), 1]))


def test_multinomial_fits():
    x = Generator(0).multinomial(3, [2, 0, 5, 3, 0], size=DRAWS)
    rows, counts = np.unique(x, axis=0, return_counts=True)
    assert not rows[:, [1, 4]].any()
    assert fits(counts, stats.multinomial.pmf(rows[:, [0, 2, 3]], 3, [0.2, 0.5, 0.3]))


@pytest.mark.parametrize("p", [None, [0.2, 0.5, 0.3]])
def test_choice_without_replacement_fits(p):
    rng = Generator(0)
    x = sa.vmap(lambda _: rng.choice(3, 2, replace=False, p=p))(np.zeros(DRAWS))
    rows, counts = np.unique(x, axis=0, return_counts=True)
    assert_array_equal(rows, list(itertools.permutations(range(3), 2)))
    p = p or [1 / 3] * 3
    assert fits(counts, [p[i] * p[j] / (1 - p[i]) for i, j in rows])


CALLS = [
    ("binomial", (5, 0.5), {}),
    ("binomial", (1, np.float32(0.5)), {}),
    ("binomial", ([1, 2, 3], [[0.1], [0.9]]), {}),
    ("poisson", (np.arange(6)[::2],), {}),
    ("geometric", (0.5,), {}),
    ("negative_binomial", (2, [0.5, 0.6, 1]), {}),
    ("multinomial", (4, [0.5, 0.5]), {}),
    ("multinomial", ([1, 2, 3], [[[1.0]], [[1.0]]]), {}),
    ("integers", (5,), {}),
    ("integers", (5,), {"dtype": int}),
    ("integers", (2,), {"dtype": bool}),
    ("integers", ([0, 1, 2], np.uint8(255)), {"dtype": np.uint8, "endpoint": True}),
    ("choice", (9,), {}),
    ("choice", (9,), {"replace": False}),
    ("choice", (8,), {"replace": False, "p": [0.125] * 8}),
    ("choice", ([1.5, 2.5],), {"p": [0.5, 0.5]}),
    ("choice", (["a", "b"],), {}),
    ("choice", (TABLE,), {"axis": 1}),
    ("random", (), {}),
    ("random", (), {"dtype": np.float32}),
    ("uniform", (), {}),
    ("uniform", (np.float32(1), [2, 3, 4]), {}),
    ("normal", (np.float32(1), np.float32(2)), {}),
    ("standard_normal", (), {"dtype": np.float32}),
    ("lognormal", (), {}),
    ("exponential", (), {}),
    ("standard_exponential", (), {}),
    ("gamma", (2,), {}),
    ("standard_gamma", ([1, 2, 3],), {}),
    ("beta", (1, 2), {}),
]


@pytest.mark.parametrize(("name", "args", "options"), CALLS, ids=str)
@pytest.mark.parametrize("size", [None, 3, (2, 3), (0, 2, 3)])
def test_shapes_and_types_are_numpys(name, args, options, size):
    ours = getattr(Generator(0), name)
    try:
        expected = getattr(np.random.default_rng(0), name)(*args, size=size, **options)
    except ValueError:
        with pytest.raises(sa.InvalidValueError, match="broadcast"):
            ours(*args, size=size, **options)
        return
    x = ours(*args, size=size, **options)
    assert type(x) is type(expected)
    assert (np.shape(x), np.asarray(x).dtype) == (np.shape(expected), np.asarray(expected).dtype)


def test_an_empty_size_gives_an_array():
    assert type(Generator(0).poisson(size=())) is type(Generator(0).normal(size=())) is np.ndarray


def test_permutations():
    rng = Generator(0)
    assert_array_equal(np.sort(rng.permutation(TABLE, axis=1), axis=1), TABLE)
    assert sorted(rng.permutation(["b", "a"])) == ["a", "b"]
    assert rng.permutation(0).shape == rng.choice([], size=0).shape == (0,)
    orders = sa.vmap(lambda _: rng.permutation(3))(np.zeros(DRAWS))
    assert fits(np.unique(orders, axis=0, return_counts=True)[1], [1 / 6] * 6)


def test_seeds_repeat_and_draws_do_not():
    rng = Generator(3)
    first = rng.random(4)
    assert_array_equal(first, Generator(np.random.SeedSequence(3)).random(4))
    for other in (rng, Generator(4), Generator(), Generator(rng)):
        assert not np.any(other.random(4) == first)


def test_out_is_filled():
    out = np.zeros(3, np.float32)
    assert Generator(0).random(dtype=np.float32, out=out) is out
    assert_allclose(out, Generator(0).random(3), rtol=1e-7)


def test_parameters_may_be_batched():
    rng, n = Generator(0), np.array([3, 5])

    def program(n, p):
        return rng.multinomial(n, p), rng.choice([7, 8], p=p), rng.integers(n, n, endpoint=True)

    counts, chosen, same = sa.vmap(program)(n, np.eye(2))
    assert_array_equal(counts, np.diag(n))
    assert_array_equal([chosen, same], [[7, 8], n])


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda rng: rng.binomial(3, 1.2), ValueError, r"p must be in \[0, 1\]"),
        (lambda rng: rng.binomial([1, 2], [0.1] * 3), ValueError, "broadcast together"),
        (lambda rng: rng.poisson([1, 2], size=()), ValueError, "broadcast to size"),
        (lambda rng: rng.poisson(1j), TypeError, "complex"),
        (lambda rng: rng.poisson(np.nan), ValueError, "lam"),
        (lambda rng: rng.normal(scale=-1), ValueError, "scale"),
        (lambda rng: rng.random(-1), ValueError, "negative"),
        (lambda rng: rng.random(2.0), TypeError, "size"),
        (lambda rng: rng.random(dtype=int), TypeError, "dtype"),
        (lambda rng: rng.random(2, out=np.zeros(3)), ValueError, "out"),
        (lambda rng: rng.categorical(0.5), ValueError, "last axis"),
        (lambda rng: rng.multinomial(3, []), ValueError, "last axis"),
        (lambda rng: rng.multinomial(3, [-1, -1]), ValueError, "pvals"),
        (lambda rng: rng.multinomial(3, [0.5, -0.1]), ValueError, "pvals"),
        (lambda rng: rng.multinomial(3, [np.inf, 1]), ValueError, "pvals"),
        (lambda rng: rng.multinomial(-3, [1]), ValueError, "n must be"),
        (lambda rng: rng.integers(0), ValueError, "below high"),
        (lambda rng: rng.integers([2**62, 1]), ValueError, "1e15"),
        (lambda rng: rng.integers(300, dtype=np.uint8), ValueError, "0 to 255"),
        (lambda rng: rng.integers(3, dtype=float), TypeError, "dtype"),
        (lambda rng: rng.choice(0), ValueError, "above 0"),
        (lambda rng: rng.choice(2.5), TypeError, "integer"),
        (lambda rng: rng.choice(3, p=[0.5, 0.5]), ValueError, "shape"),
        (lambda rng: rng.choice(3, 4, replace=False), ValueError, "4 of 3"),
        (lambda rng: rng.choice(2**62, 3, replace=False), ValueError, "choice: .* at most 1e15"),
        (lambda rng: rng.choice(3, 2, replace=False, p=[1, 0, 0]), ValueError, "fewer entries"),
    ],
)
def test_bad_input_names_its_cause(call, error, message):
    with pytest.raises(error, match=message) as caught:
        call(Generator(0))
    assert isinstance(caught.value, sa.StochadError)
