import itertools
import tracemalloc

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from scipy import stats

import stochad as sa
from stochad._random.selection import swaps
from tests.exact import assert_unbiased


def shuffled(partners):
    moved = {}
    for i, j in enumerate(partners):
        moved[i], moved[j] = moved.get(j, j), moved.get(i, i)
    return [moved[i] for i in range(len(partners))]


@pytest.mark.parametrize(("n", "k"), [(5, 1), (7, 4), (6, 6)])
def test_equally_likely_partners_give_every_ordered_selection_once(n, k):
    partners = np.array(list(itertools.product(*[range(i, n) for i in range(k)])))
    assert sorted(map(tuple, swaps(partners))) == list(itertools.permutations(range(n), k))


def test_long_chains_of_swaps_are_followed():
    chain = np.arange(1, 1001)
    chain[-2:] = 5000
    for partners in (chain, np.random.default_rng(0).integers(np.arange(1000), 1100)):
        assert_array_equal(swaps(partners), shuffled(partners))


@pytest.mark.parametrize("n", [300, 10**12])
def test_mapped_selections_are_distinct_and_uniform(n):
    rng = sa.Generator(0)
    x = sa.vmap(lambda _: rng.choice(n, 3, replace=False))(np.zeros(20_000))
    assert np.all(np.diff(np.sort(x)) > 0)
    cells = np.bincount(x * 3 // n @ [9, 3, 1], minlength=27)
    thirds = itertools.product(range(3), repeat=3)
    ways = np.array([np.prod([n / 3 - t[:i].count(t[i]) for i in range(3)]) for t in thirds])
    assert stats.chisquare(cells, len(x) * ways / ways.sum()).pvalue > 1e-4


def test_a_large_selection_is_distinct_and_has_its_shape():
    x = sa.Generator(0).choice(500_000, (1000, 100), replace=False)
    assert (x.shape, x.dtype, np.unique(x).size) == ((1000, 100), np.int64, 100_000)


def test_a_few_rows_of_a_large_array_take_little_memory():
    table = np.arange(2e6).reshape(-1, 2)
    tracemalloc.start()
    rows = sa.Generator(0).choice(table, 3, replace=False)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 100_000
    assert_array_equal(rows, table[sa.Generator(0).choice(10**6, 3, replace=False)])


@pytest.mark.parametrize(("n", "k"), [(256, 3), (1000, 250)])
def test_a_small_population_is_permuted(n, k):
    chosen = sa.Generator(0).choice(n, k, replace=False)
    assert_array_equal(chosen, sa.Generator(0).permutation(n)[:k])


@pytest.mark.parametrize("mode", ["forward", "reverse"])
def test_every_engine_selects_from_a_huge_population_alike(mode):
    def program(p, rng):
        return rng.poisson(p) * rng.choice(10**12, 3, replace=False).sum() / 1e12

    batched, single = (
        sa.derivative_estimate(program, 2.0, samples=300, rng=0, mode=mode, vectorize=vectorize)
        for vectorize in (True, False)
    )
    assert batched.value == pytest.approx(single.value, rel=1e-12)
    assert_unbiased(batched, 1.5)
    assert batched.stderr < 0.05
