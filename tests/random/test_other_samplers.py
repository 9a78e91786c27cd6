"""The less common samplers, random vectors, shuffles, and the generator as a `random_state`."""

import copy
import itertools
import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import special, stats
from scipy.stats import sampling

import stochad as sa
from stochad._random import densities
from stochad._random.hypergeometric import HYPERGEOMETRIC
from tests.exact import assert_unbiased, exact_derivative

LEVEL = 1e-4
WAYS = pytest.mark.parametrize(
    "options",
    [
        {"mode": "forward", "method": "triple"},
        {"mode": "reverse", "method": "triple"},
        {"mode": "forward", "method": "score"},
        {"mode": "reverse", "method": "score"},
    ],
    ids=lambda options: "-".join(options.values()),
)
LAWS = {
    "logistic": (stats.logistic, (1.0, 0.7)),
    "gumbel": (stats.gumbel_r, (1.0, 0.7)),
    "laplace": (stats.laplace, (1.0, 0.7)),
    "weibull": (stats.weibull_min, (1.7,)),
    "pareto": (stats.lomax, (9.0,)),
    "power": (stats.powerlaw, (0.6,)),
    "rayleigh": (lambda scale: stats.rayleigh(scale=scale), (1.5,)),
    "standard_cauchy": (stats.cauchy, ()),
    "standard_t": (stats.t, (9.0,)),
    "chisquare": (stats.chi2, (1.5,)),
    "f": (stats.f, (3.0, 20.0)),
    "triangular": (lambda a, c, b: stats.triang((c - a) / (b - a), a, b - a), (-1.0, 0.5, 4.0)),
    "wald": (lambda mean, scale: stats.invgauss(mean / scale, scale=scale), (1.5, 4.0)),
    "noncentral_chisquare": (stats.ncx2, (2.5, 1.5)),
    "noncentral_f": (stats.ncf, (3.0, 20.0, 1.5)),
}
FAMILIES = {x.name: x for x in vars(densities).values() if isinstance(x, densities.Continuous)}
DIRECT = [name for name in LAWS if name in FAMILIES]
COV = np.array([[2.0, 0.6, -0.4], [0.6, 1.0, 0.3], [-0.4, 0.3, 1.5]])


def slope(function, p):
    return exact_derivative(lambda p, _: function(p), p)


@pytest.mark.parametrize("name", LAWS)
def test_goodness_of_fit(name):
    law, params = LAWS[name]
    x = getattr(sa.Generator(0), name)(*params, size=10_000)
    assert stats.kstest(x, law(*params).cdf).pvalue > LEVEL


@pytest.mark.parametrize("name", LAWS)
def test_shapes_and_types_are_numpys(name):
    params = LAWS[name][1]
    ours, theirs = getattr(sa.Generator(0), name), getattr(np.random.default_rng(0), name)
    rows = [np.full(3, x) for x in params]
    for args, size in [(params, None), (params, ()), (params, 0), (rows, None), (rows, (2, 3))]:
        x, y = ours(*args, size=size), theirs(*args, size=size)
        assert (type(x), np.shape(x)) == (type(y), np.shape(y))


@pytest.mark.parametrize(
    ("name", "params"),
    [
        *[(name, LAWS[name][1]) for name in DIRECT],
        ("wald", (1.0, 1e-3)),
        ("wald", (1.0, 1e4)),
        ("standard_t", (0.5,)),
        ("standard_t", (1e6,)),
    ],
)
def test_transforms_invert_the_cdf_far_into_the_tails(name, params):
    tails = 2.0 ** -np.array([2, 10, 24])
    law, transform = LAWS[name][0](*params), FAMILIES[name].transform
    assert_allclose(law.cdf(transform(tails, *params)), tails, rtol=1e-7)
    assert_allclose(law.sf(transform(1 - tails, *params)), tails, rtol=1e-7)
    assert np.isfinite(transform(np.array([2.0**-53, 1 - 2.0**-53]), *params)).all()


@pytest.mark.parametrize("name", [name for name in DIRECT if LAWS[name][1]])
def test_tangents_and_scores_against_differences(name):
    (law, params), family = LAWS[name], FAMILIES[name]
    u, p = np.array([0.01, 0.2, 0.6, 0.99]), np.array(params)
    tangents = sa.jacobian(lambda p: family.transform(u, *p))(p)
    assert_allclose(tangents, slope(lambda p: law(*p).ppf(u), p), rtol=1e-5, atol=1e-7)
    x = family.transform(u, *p)
    scores, expected = np.stack(family.score(x, *p), -1), slope(lambda p: law(*p).logpdf(x), p)
    if name == "triangular":
        expected[:, [0, 2]] = np.nan
    assert_allclose(scores, expected, rtol=1e-5, atol=1e-7)


@WAYS
@pytest.mark.parametrize("name", [name for name in LAWS if LAWS[name][1]])
@pytest.mark.filterwarnings("ignore::stochad.PrecisionWarning")  # F's square has a heavy tail.
def test_derivatives_of_moments(name, options):
    law, p = LAWS[name]

    def params(p):
        return (-1.0, p[0], 4.0) if name == "triangular" else p

    def moments(p, rng):
        x = getattr(rng, name)(*params(p))
        return np.stack([x, x * x])

    def truth(p):
        mean, variance = law(*params(p)).stats()
        return [mean, variance + mean**2]

    p = np.array([0.5] if name == "triangular" else p)
    estimate = sa.derivative_estimate(moments, p, samples=4000, rng=0, **options)
    assert_unbiased(estimate, slope(truth, p))


def test_the_score_function_refuses_the_ends_of_a_triangle():
    with pytest.raises(sa.InvalidValueError, match="moves the range"):
        sa.derivative_estimate(lambda p, rng: rng.triangular(0, 1, p), 2.0, method="score", rng=0)


@pytest.mark.parametrize(
    ("name", "args"),
    [
        ("logistic", (0, -1)),
        ("weibull", (-1,)),
        ("standard_t", (0,)),
        ("f", (1, np.nan)),
        ("wald", (0, 1)),
        ("triangular", (0, 2, 1)),
        ("triangular", (1, 1, 1)),
        ("noncentral_chisquare", (-1, 100)),
        ("hypergeometric", (2, 2, 5)),
        ("hypergeometric", (2.5, 2, 1)),
        ("multivariate_hypergeometric", ([1, 2], 4)),
        ("dirichlet", ([1, -1],)),
        ("dirichlet", ([0, 0],)),
        ("multivariate_normal", ([0, 0], np.eye(3))),
        ("multivariate_normal", ([0, 0], [[1, 2], [2, 1]], None, "raise")),
        ("multivariate_normal", ([0, 0], [[1, 0.5], [0, 1]], None, "raise")),
    ],
)
def test_bad_parameters(name, args):
    with pytest.raises(sa.InvalidValueError, match="must"):
        getattr(sa.Generator(0), name)(*args)


@pytest.mark.parametrize("alpha", [[2.0, 0.5, 4.0], [1e-4, 3e-4, 0.0]])
def test_dirichlet_means(alpha):
    x = sa.Generator(0).dirichlet(alpha, size=10_000)
    assert_allclose(x.sum(axis=1), 1)
    assert np.all(abs(x.mean(axis=0) - alpha / np.sum(alpha)) <= 4.5 * x.std(axis=0) / 100)


def test_a_dirichlet_share_is_a_beta():
    x = sa.Generator(0).dirichlet([2.0, 0.5, 4.0], size=10_000)
    assert stats.kstest(x[:, 1], stats.beta(0.5, 6.0).cdf).pvalue > LEVEL


@WAYS
@pytest.mark.parametrize("scale", [1.0, 0.05])
def test_dirichlet_derivatives(scale, options):
    alpha = scale * np.array([2.0, 0.5, 1.0])
    estimate = sa.derivative_estimate(
        lambda a, rng: rng.dirichlet(a) ** 2, alpha, samples=4000, rng=0, **options
    )
    assert_unbiased(estimate, slope(lambda a: a * (a + 1) / a.sum() / (a.sum() + 1), alpha))


def test_multivariate_normal_fits():
    x = sa.Generator(0).multivariate_normal([1, 2, 3], COV, size=10_000) - [1, 2, 3]
    distances = np.sum(x @ np.linalg.inv(COV) * x, axis=1)
    assert stats.kstest(distances, stats.chi2(3).cdf).pvalue > LEVEL


def test_a_singular_covariance_keeps_draws_in_its_plane():
    root = np.array([[0, 0], [1, 0], [2, 0], [1e-9, 1e-9]])
    x = sa.Generator(0).multivariate_normal([5, 0, 0, 0], root @ root.T, size=10_000)
    assert_array_equal(x[:, 0], 5)
    assert_allclose(x[:, 2], 2 * x[:, 1])
    assert stats.kstest(x[:, 3] * 1e9 - x[:, 1], stats.norm.cdf).pvalue > LEVEL


def test_an_indefinite_covariance_warns():
    with pytest.warns(RuntimeWarning, match="semi-definite"):
        sa.Generator(0).multivariate_normal([0, 0], [[1, 2], [2, 1]])


@WAYS
def test_multivariate_normal_derivatives(options):
    def law(p):
        return p[0] * np.array([1.0, -1.0, 0.5]), p[1] * COV + p[2] * np.eye(3)

    def products(p, rng):
        x = rng.multivariate_normal(*law(p))
        return np.outer(x, x)

    p = np.array([0.7, 1.2, 0.4])
    estimate = sa.derivative_estimate(products, p, samples=5000, rng=0, **options)
    assert_unbiased(estimate, slope(lambda p: np.outer(law(p)[0], law(p)[0]) + law(p)[1], p))


def test_the_score_function_sees_a_threshold_on_a_vector():
    def program(p, rng):
        return rng.multivariate_normal(p * np.ones(3), p * COV)[2] > 0

    estimate = sa.derivative_estimate(program, 0.8, samples=10_000, rng=0, method="score")
    assert_unbiased(estimate, slope(lambda p: special.ndtr(np.sqrt(p / COV[2, 2])), 0.8))


@pytest.mark.parametrize(
    "urn", [(7, 5, 8), (0, 4, 2), (3, 4, 7), (5, 10**6, 10**5), (4000, 9000, 3000)]
)
def test_hypergeometric_quantiles(urn):
    good, bad, n = urn
    u = np.array([1e-12, 0.013, 0.31, 0.52, 0.93, 1 - 1e-9])
    x, law = HYPERGEOMETRIC.sample(u, *urn)[0], stats.hypergeom(good + bad, good, n)
    assert np.all((law.cdf(x - 1) < u) & (u <= law.cdf(x)))


def test_hypergeometric_urns_of_every_size_in_one_draw():
    good = np.array([0, 10**9, 3, 10**8, 10**9])
    x = sa.Generator(0).hypergeometric(good, good, good, size=(2000, 5))
    spread = np.sqrt(good**2 / (4 * (2 * good - 1.0)))
    assert np.all(abs(x.mean(axis=0) - good / 2) <= 4.5 * spread / np.sqrt(2000))
    assert_allclose(x.std(axis=0), spread, rtol=0.07)


@WAYS
def test_hypergeometric_draws_follow_their_counts(options):
    def program(p, rng):
        good = rng.binomial(6, p)
        first = rng.multivariate_hypergeometric(np.stack([good, 1 + 0 * good, 6 - good]), 3)[0]
        return rng.hypergeometric(good, 7 - good, 3) ** 2 + first

    def truth(p):
        laws = [stats.hypergeom(7, good, 3) for good in range(7)]
        return stats.binom(6, p).pmf(range(7)) @ [
            (np.arange(4) ** 2 + np.arange(4)) @ law.pmf(range(4)) for law in laws
        ]

    estimate = sa.derivative_estimate(program, 0.4, samples=5000, rng=0, **options)
    assert_unbiased(estimate, slope(truth, 0.4))


@pytest.mark.parametrize("mode", ["forward", "reverse"])
@pytest.mark.parametrize("p", [[0.0, 0.3, 0.7], [0.5, 0.0, 0.5], [0.4, 0.6, 0.0], [1.0, 0.0, 0.0]])
@pytest.mark.parametrize("total", [1, 2])
def test_multinomial_with_empty_classes(p, total, mode):
    outcomes = [x for x in itertools.product(range(4), repeat=3) if sum(x) == 3]

    def payoff(x):
        return (x[0] + 1) * (x[1] - 2) ** 2 + x[2] ** 3

    def truth(p):
        q = np.append(p[:-1], 1 - p[:-1].sum()) if total == 1 else p / p.sum()
        return sum(6 * np.prod(q**x / special.factorial(x)) * payoff(x) for x in outcomes)

    p = total * np.array(p)
    estimate = sa.derivative_estimate(
        lambda p, rng: payoff(rng.multinomial(3, p)), p, samples=10_000, rng=0, mode=mode
    )
    assert_unbiased(estimate, slope(truth, p))


@WAYS
def test_weighted_choice_without_replacement(options):
    prizes, p = np.array([1.0, 4.0, -2.0, 3.0]), np.array([0.1, 0.2, 0.3, 0.4])

    def program(p, rng):
        a, b, c = rng.choice(prizes, 3, replace=False, p=p)
        return a * b + c

    def truth(p):
        q = p / p.sum()
        return sum(
            q[[i, j, k]].prod() / (1 - q[i]) / (1 - q[i] - q[j]) * (a * b + c)
            for (i, a), (j, b), (k, c) in itertools.permutations(enumerate(prizes), 3)
        )

    estimate = sa.derivative_estimate(program, p, samples=10_000, rng=0, **options)
    assert_unbiased(estimate, slope(truth, p))


@pytest.mark.parametrize("make", [list, np.array, lambda x: np.array(x, str)])
def test_every_shuffle_is_as_likely(make):
    rng, orders = sa.Generator(0), []
    for _ in range(1200):
        x = make([0, 1, 2])
        rng.shuffle(x)
        orders.append(tuple(x))
    counts = np.unique(orders, axis=0, return_counts=True)[1]
    assert len(counts) == 6
    assert stats.chisquare(counts).pvalue > LEVEL


def test_permuted_orders_each_slice_apart():
    x = np.tile(np.arange(3)[:, None], 3000)
    assert sa.Generator(0).permuted(x, axis=0, out=x) is x
    counts = np.unique(x, axis=1, return_counts=True)[1]
    assert len(counts) == 6
    assert stats.chisquare(counts).pvalue > LEVEL
    assert_array_equal(np.sort(sa.Generator(0).permuted(x), axis=None), np.sort(x, axis=None))


@pytest.mark.parametrize("mode", ["forward", "reverse"])
@pytest.mark.parametrize("how", ["array", "list", "permuted", "plain"])
def test_shuffles_carry_derivatives(how, mode):
    def program(p, rng):
        x = rng.bernoulli(p * np.array([0.2, 0.6, 1.0])) * p
        if how == "permuted":
            return rng.permuted(x[None], axis=1)[0, 0]
        if how == "plain":
            rng.shuffle(order := np.arange(3))
            return x[order[0]]
        x = list(x) if how == "list" else x
        rng.shuffle(x)
        return x[0]

    estimate = sa.derivative_estimate(program, 0.5, samples=500, rng=0, mode=mode)
    assert_unbiased(estimate, 0.6)


def test_shuffle_refuses_what_it_cannot_change():
    with pytest.raises(sa.InvalidTypeError, match="tuple"):
        sa.Generator(0).shuffle((1, 2))


def test_every_method_of_numpys_is_there():
    names = {*dir(np.random.Generator), *dir(np.random.RandomState)} - {"bit_generator"}
    assert not [name for name in names if name[0] != "_" and not hasattr(sa.Generator, name)]
    with pytest.raises(sa.UnsupportedOperationError, match="bytes"):
        sa.Generator(0).bytes(2)


@pytest.mark.parametrize("law", [stats.gamma(2.0), stats.t(3.0), stats.fisk(3.0)])
def test_scipy_draws_from_the_generator(law):
    x = law.rvs(size=2000, random_state=sa.Generator(0))
    assert_array_equal(x, law.rvs(size=2000, random_state=sa.Generator(0)))
    assert stats.kstest(x, law.cdf).pvalue > LEVEL


def test_scipy_draws_inside_a_derivative():
    def program(p, rng):
        return rng.bernoulli(p) * stats.poisson.rvs(3.0, random_state=rng)

    assert_unbiased(sa.derivative_estimate(program, 0.5, samples=300, rng=0), 3.0)


def test_scikit_learn_draws_from_the_generator():
    utils = pytest.importorskip("sklearn.utils")
    rng = sa.Generator(0)
    assert utils.check_random_state(rng) is rng
    assert sorted(utils.shuffle(np.arange(9), random_state=rng)) == list(range(9))


@pytest.mark.parametrize(
    "use",
    [
        np.random.default_rng,
        np.random.Generator,
        lambda rng: rng.bit_generator,
        lambda rng: sampling.DiscreteAliasUrn([0.5, 0.5], random_state=rng),
    ],
)
def test_numpy_gets_no_stream_of_its_own_from_the_generator(use):
    with pytest.raises(sa.UnsupportedOperationError, match="has no bit generator"):
        use(sa.Generator(0))
    with pytest.raises(sa.UnsupportedOperationError, match="has no bit generator"):
        sa.derivative_estimate(lambda p, rng: use(rng), 0.5)
    assert not hasattr(sa.Generator(0), "bit_generator")


@pytest.mark.parametrize("family", [stats.nchypergeom_fisher, stats.nchypergeom_wallenius])
def test_scipys_compiled_samplers_draw_from_the_generator(family):
    law, rng = family(20, 7, 5, 1.5), sa.Generator(0)
    x = law.rvs(size=4000, random_state=rng)
    assert_array_equal(x, law.rvs(size=4000, random_state=sa.Generator(0)))
    assert not np.array_equal(x, law.rvs(size=4000, random_state=rng))
    assert stats.chisquare(np.bincount(x), 4000 * law.pmf(np.arange(6))).pvalue > LEVEL

    def program(p, rng):
        return rng.bernoulli(p) * law.rvs(random_state=rng)

    e = sa.derivative_estimate(program, 0.5, samples=300, rng=0)
    assert_unbiased(e, law.mean())
    assert e.engine == "single"
    with pytest.raises(sa.UnsupportedOperationError, match="vectorize=True"):
        sa.derivative_estimate(program, 0.5, vectorize=True)


def test_a_compiled_sampler_on_an_ended_run_warns():
    kept = []
    sa.stochastic_triple(lambda p, rng: kept.append(rng) or p, 0.5)
    with pytest.warns(RuntimeWarning, match="after that run had ended"):
        stats.nchypergeom_fisher.rvs(20, 7, 5, 1.5, random_state=kept[0])


@pytest.mark.parametrize("method", ["triple", "score"])
def test_a_sampler_that_fails_on_traced_draws_gets_plain_ones(method):
    def program(p, rng):
        return rng.poisson(p) * stats.gennorm.rvs(1.5, size=2, random_state=rng).var(ddof=1)

    estimate = sa.derivative_estimate(program, 0.5, samples=600, rng=0, method=method)
    assert abs(estimate.derivative - stats.gennorm.var(1.5)) < 4.5 * estimate.stderr < 0.5
    assert "a sampler of scipy that needs plain draws" in " ".join(estimate.notes)
    with pytest.raises(ValueError, match="Domain error"):
        sa.derivative_estimate(lambda p, rng: p * stats.gennorm.rvs(-1, random_state=rng), 0.5)


def test_a_runs_generator_has_shallow_copies_only():
    def twins(p, rng):
        return p * (copy.copy(rng).normal(size=1) - rng.normal(size=1))

    assert sa.derivative_estimate(twins, 0.5, samples=10).derivative == 0
    with pytest.raises(sa.UnsupportedOperationError, match="can't be pickled"):
        sa.derivative_estimate(lambda p, rng: copy.deepcopy(rng).normal(p), 0.5)


@pytest.mark.parametrize(
    "clone", [copy.copy, copy.deepcopy, lambda x: pickle.loads(pickle.dumps(x))]
)
def test_a_copy_repeats_the_stream(clone):
    rng = sa.Generator(0)
    rng.rand()
    twin = clone(rng)
    assert type(twin) is sa.Generator
    assert twin.rand() == rng.rand()
