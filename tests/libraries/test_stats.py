"""Each family's record drives the checks of all its methods, against SciPy and its differences."""

import pickle

import numpy as np
import pytest
import scipy.stats
from numpy.testing import assert_allclose, assert_array_equal
from scipy import integrate, special
from scipy.stats._distr_params import distcont, distdiscrete

import stochad as sa
from stochad.scipy import stats
from tests.exact import assert_unbiased, slopes

#: The parameters that are differentiated, and those that are whole numbers.
RECORDS = {
    "norm": {"loc": 0.3, "scale": 1.7},
    "truncnorm": {"a": -0.8, "b": 1.9, "loc": 0.3, "scale": 1.7},
    "lognorm": {"s": 0.6, "loc": 0.3, "scale": 1.7},
    "expon": {"loc": 0.3, "scale": 1.7},
    "gamma": {"a": 2.4, "loc": 0.3, "scale": 1.7},
    "beta": {"a": 2.4, "b": 1.3, "loc": 0.3, "scale": 1.7},
    "t": {"df": 6.5, "loc": 0.3, "scale": 1.7},
    "chi2": {"df": 3.3, "loc": 0.3, "scale": 1.7},
    "uniform": {"loc": 0.3, "scale": 1.7},
    "weibull_min": {"c": 1.6, "loc": 0.3, "scale": 1.7},
    "bernoulli": {"p": 0.35, "loc": 1},
    "binom": {"n": 7, "p": 0.35, "loc": 1},
    "poisson": {"mu": 2.6, "loc": 1},
    "nbinom": {"n": 2.5, "p": 0.45, "loc": 1},
    "geom": {"p": 0.35, "loc": 1},
}
POINTS = np.array([-3, 0.5, 1, 1.7, 2.1, 3, 5, 8, 12])
LEVELS = np.array([0.01, 0.2, 0.5, 0.93])
each_family = pytest.mark.parametrize("name", RECORDS)
both_modes = pytest.mark.parametrize("mode", ["forward", "reverse"])


def split(name):
    """Return the real parameters as a vector, and a function that gives all by their names."""
    keys = [key for key, x in RECORDS[name].items() if type(x) is float]
    point = np.array([RECORDS[name][key] for key in keys])
    return point, lambda p: {**RECORDS[name], **dict(zip(keys, p, strict=True))}


def calls(name):
    is_count = hasattr(getattr(scipy.stats, name), "pmf")
    density = ("pmf", "logpmf") if is_count else ("pdf", "logpdf")
    return {
        **dict.fromkeys((*density, "cdf", "sf", "logcdf", "logsf"), (POINTS,)),
        **dict.fromkeys(("mean", "var", "std", "median"), ()),
        "ppf": (LEVELS,),
    }


def check(ours, theirs, point, mode="forward", rtol=1e-6):
    """Require SciPy's values; and where those are finite, its differences."""
    expected = theirs(point)
    value = sa.jvp(ours, (point,), (np.ones_like(point),))[0]
    assert np.shape(value) == np.shape(expected)
    assert_allclose(value, expected, rtol=1e-11, atol=1e-14)
    finite = np.isfinite(expected)
    with np.errstate(invalid="ignore"):
        differences = slopes(theirs, point, 1e-4)
    assert_allclose(sa.jacobian(ours, mode=mode)(point)[finite], differences[finite], rtol, 1e-9)


@both_modes
@pytest.mark.parametrize(("name", "method"), [(n, m) for n in RECORDS for m in calls(n)])
def test_a_method_in_its_parameters(name, method, mode):
    (point, named), args = split(name), calls(name)[method]

    def theirs(p):
        return getattr(getattr(scipy.stats, name), method)(*args, **named(p))

    check(lambda p: getattr(getattr(stats, name), method)(*args, **named(p)), theirs, point, mode)
    check(lambda p: getattr(getattr(stats, name)(**named(p)), method)(*args), theirs, point, mode)


@pytest.mark.parametrize("name", [n for n in RECORDS if "pdf" in calls(n)])
def test_a_method_in_its_point(name):
    frozen = getattr(stats, name)(*RECORDS[name].values())
    theirs = getattr(scipy.stats, name)(*RECORDS[name].values())
    for method, args in calls(name).items():
        for point in args:
            check(getattr(frozen, method), getattr(theirs, method), point)


@each_family
def test_second_derivatives(name):
    point, named = split(name)
    for method, args in calls(name).items():
        inside = [np.array(0.3 if method == "ppf" else 1 + (name == "geom"))] * len(args)

        def function(p, method=method, inside=inside):
            return getattr(getattr(stats, name), method)(*inside, **named(p))

        assert_allclose(
            sa.hessian(function)(point), slopes(sa.grad(function), point, 1e-3), 1e-5, 1e-6
        )


@each_family
def test_an_invalid_parameter_gives_nan(name):
    point, named = split(name)
    point[-1] = -1

    def everything(p):
        family = getattr(stats, name)
        return [getattr(family, m)(*args, **named(p)) for m, args in calls(name).items()]

    assert np.isnan(np.hstack(sa.jvp(everything, (point,), (point,))[0])).all()


@each_family
def test_on_plain_values_a_family_is_scipys(name):
    ours, theirs = (getattr(module, name)(**RECORDS[name]) for module in (stats, scipy.stats))
    for frozen in (ours, pickle.loads(pickle.dumps(ours))):
        assert_array_equal(frozen.rvs(5, random_state=3), theirs.rvs(5, random_state=3))
        assert_array_equal(frozen.cdf(POINTS), theirs.cdf(POINTS))
        assert frozen.entropy() == theirs.entropy() and isinstance(frozen, type(theirs))


def log_integral(log_density, start, end, *params):
    """Integrate a density far in a tail, relative to its value at `start`."""
    peak = log_density(start, *params)
    area = integrate.quad(
        lambda x: np.exp(log_density(x, *params) - peak), start, end, epsabs=0, epsrel=1e-13
    )
    return peak + np.log(abs(area[0]))


def log_sum(log_mass, outcomes):
    return lambda *params: special.logsumexp(log_mass(outcomes, *params))


S = scipy.stats
#: SciPy's own logarithms underflow here, so the truth is from its densities.
TAILS = {
    "norm": (
        lambda m: stats.norm.logcdf(-60, m),
        lambda m: log_integral(S.norm.logpdf, -60, -61, m),
        [0.5],
    ),
    "gamma, below": (
        lambda a: stats.gamma.logcdf(1, a),
        lambda a: log_integral(S.gamma.logpdf, 1, 0.8, a),
        [300.0],
    ),
    "gamma, above": (
        lambda a: stats.gamma.logsf(2000, a),
        lambda a: log_integral(S.gamma.logpdf, 2000, 2060, a),
        [3.5],
    ),
    "beta": (
        lambda a, b: stats.beta.logcdf(0.01, a, b),
        lambda a, b: log_integral(S.beta.logpdf, 0.01, 0.008, a, b),
        [400.0, 30.0],
    ),
    "t": (
        lambda df: stats.t.logcdf(-300, df),
        lambda df: log_integral(S.t.logpdf, -300, -360, df),
        [500.0],
    ),
    "poisson": (
        lambda mu: stats.poisson.logcdf(3, mu),
        log_sum(S.poisson.logpmf, range(4)),
        [1500.0],
    ),
    "binom": (
        lambda p: stats.binom.logsf(900, 1000, p),
        lambda p: log_sum(S.binom.logpmf, range(901, 1001))(1000, p),
        [0.1],
    ),
    "nbinom": (
        lambda n, p: stats.nbinom.logcdf(2, n, p),
        log_sum(S.nbinom.logpmf, range(3)),
        [900.0, 0.2],
    ),
    "a tiny sf": (
        lambda mu: np.log(stats.poisson.sf(100, mu)),
        log_sum(S.poisson.logpmf, range(101, 140)),
        [2.0],
    ),
    "a log next to 0": (
        lambda a: np.log(-stats.gamma.logcdf(90, a)),
        lambda a: S.gamma.logsf(90, a),
        [2.0],
    ),
    "a large shape": (
        lambda a: stats.gamma.cdf(1e4 + 50, 1e4 + a),
        lambda a: S.gamma.cdf(1e4 + 50, 1e4 + a),
        [1.0],
    ),
    **{
        f"truncnorm.{method}": (
            lambda a, b, m=method, x=x: getattr(stats.truncnorm, m)(x, a, b),
            lambda a, b, m=method, x=x: getattr(S.truncnorm, m)(x, a, b),
            [40.0, 40.2],
        )
        for method, x in (("logpdf", 40.1), ("cdf", 40.05), ("sf", 40.1), ("ppf", 0.9))
    },
    "t.ppf": (
        lambda df: np.log(-stats.t.ppf(1e-30, df)),
        lambda df: np.log(-S.t.ppf(1e-30, df)),
        [7.0],
    ),
}


@pytest.mark.parametrize("name", TAILS)
def test_a_far_tail(name):
    ours, truth, point = TAILS[name]
    value, gradient = sa.value_and_grad(lambda p: ours(*p))(np.array(point))
    assert_allclose(value, truth(*point), rtol=1e-10)
    assert_allclose(gradient, slopes(lambda p: truth(*p), np.array(point), 5e-4), rtol=1e-5)


@both_modes
@pytest.mark.parametrize("method", ["logpdf", "cdf", "ppf", "mean", "var"])
def test_a_normal_truncated_on_one_side(method, mode):
    def function(module):
        args = [0.4] * (method not in ("mean", "var"))
        return lambda p: getattr(
            module.truncnorm((0 - p[0]) / p[1], (np.inf - p[0]) / p[1], *p), method
        )(*args)

    check(function(stats), function(scipy.stats), np.array([0.5, 2.0]), mode)


COV = np.array([[2, 0.6, -0.3], [0.6, 1, 0.2], [-0.3, 0.2, 1.5]])
SHARES = np.array([[0.2, 0.5], [0.3, 0.1], [0.5, 0.4]])
VECTORS = {
    "multinomial.logpmf": lambda s, p: s.multinomial.logpmf([[1, 2, 3], [0, 6, 0]], 6, p / p.sum()),
    "multinomial.pmf": lambda s, p: s.multinomial(6, p / p.sum()).pmf([[1, 2, 3], [1, 1, 1]]),
    "multinomial.mean": lambda s, p: s.multinomial.mean([4, 6], p / p.sum()),
    "multinomial.cov": lambda s, p: s.multinomial(6, p / p.sum()).cov(),
    "dirichlet.logpdf": lambda s, p: s.dirichlet.logpdf(SHARES, p),
    "dirichlet.pdf": lambda s, p: s.dirichlet(p).pdf(SHARES[:2, 0]),
    "dirichlet.pdf in x": lambda s, p: s.dirichlet([2, 3, 4]).pdf(p / p.sum()),
    "dirichlet.mean": lambda s, p: s.dirichlet(p).mean(),
    "dirichlet.var": lambda s, p: s.dirichlet.var(p),
    "dirichlet.cov": lambda s, p: s.dirichlet.cov(p),
    "normal.logpdf": lambda s, p: s.multivariate_normal.logpdf(SHARES.T, p, COV * p[0]),
    "normal.pdf": lambda s, p: s.multivariate_normal([1, 0, 0], p).pdf([0, 1, -1]),
    "normal of one": lambda s, p: s.multivariate_normal.pdf([0, 1], [p[0]], p[1]),
    "normal in x": lambda s, p: s.multivariate_normal([0, 1, 2], COV).logpdf(p),
    "normal.mean": lambda s, p: s.multivariate_normal(p, 2).mean,
    "normal.cov": lambda s, p: s.multivariate_normal(p, p[0]).cov,
}


@both_modes
@pytest.mark.parametrize("name", VECTORS)
def test_a_family_of_vectors(name, mode):
    call = VECTORS[name]
    check(lambda p: call(stats, p), lambda p: call(scipy.stats, p), np.array([0.7, 1.2, 2.1]), mode)


@pytest.mark.parametrize("size", [2, 3])
def test_a_normal_orthant_has_its_known_probability(size):
    def cdf(rho):
        return stats.multivariate_normal.cdf(np.zeros(size), cov=rho + (1 - rho) * np.eye(size))

    def exact(rho):
        return 0.5**size + np.arcsin(rho) * (2, 3)[size - 2] / (4 * np.pi)

    assert_allclose(sa.value_and_grad(cdf)(0.4), sa.value_and_grad(exact)(0.4), rtol=1e-4)


@both_modes
@each_family
def test_a_draw_has_the_derivative_of_its_moments(name, mode):
    point, named = split(name)

    def program(p, rng):
        x = getattr(stats, name).rvs(**named(p)), getattr(stats, name)(**named(p)).rvs(2, rng)
        return np.stack([x[0], np.mean(x[1] ** 2)])

    def moments(p):
        mean, variance = getattr(scipy.stats, name).stats(**named(p))
        return np.array([mean, variance + mean**2])

    estimate = sa.derivative_estimate(program, point, samples=6000, rng=0, mode=mode)
    assert_unbiased(estimate, truth := slopes(moments, point, 1e-4))
    assert np.all(estimate.stderr < 0.05 * np.abs(truth).max())


@pytest.mark.parametrize(
    "name", ["norm", "lognorm", "expon", "gamma", "t", "chi2", "uniform", "weibull_min"]
)
def test_a_threshold_on_a_draw(name):
    point, named = split(name)
    at = 0 if name in ("norm", "t") else 1

    def law(module, p):  # The location of a bounded law would move its support.
        return getattr(module, name)(**{**named(p), **({"loc": 0.3} if at else {})})

    estimate = sa.derivative_estimate(
        lambda p, rng: law(stats, p).rvs() > 1.5, point, samples=8000, rng=0
    )
    assert_unbiased(estimate, slopes(lambda p: law(scipy.stats, p).sf(1.5), point, 1e-4))
    assert np.all(estimate.stderr < 0.02)


def test_draws_of_vectors_have_scipys_shapes_and_means():
    def program(p, rng, module=stats):
        return (
            module.multinomial.rvs(5, p / p.sum()),
            module.dirichlet(p).rvs(),
            module.multivariate_normal.rvs(p, COV),
            module.multivariate_normal(p[:1], p[1]).rvs(size=4),
        )

    point = np.array([0.7, 1.2, 2.1])
    estimate = sa.derivative_estimate(program, point, samples=4000, rng=0)
    shapes = [x.shape for x in program(point, None, scipy.stats)]
    assert [x.shape for x in estimate.value] == shapes
    shares = sa.jacobian(lambda p: p / p.sum())(point)
    for got, error, truth in zip(
        estimate.derivative,
        estimate.stderr,
        (5 * shares, shares, np.eye(3), [1, 0, 0]),
        strict=True,
    ):
        assert np.all(np.abs(got - truth) <= 4.5 * error + 1e-9) and np.all(error < 0.05)


def test_the_referee_agrees_where_scipy_is_random_or_underflows():
    def program(p, rng):
        orthant = stats.multivariate_normal(p * np.ones(3), COV).cdf(np.zeros(3))
        return orthant + stats.gamma.logsf(2000, 3, scale=p)

    estimate = sa.derivative_estimate(program, 0.5, samples=20, rng=0, method="triple")
    assert estimate.derivative == pytest.approx(sa.grad(program)(0.5, None), rel=1e-9)


def test_students_law_reaches_the_normal():
    for method in ("logpdf", "cdf"):
        check(
            lambda p, m=method: getattr(stats.t, m)(1.0, np.inf, *p),
            lambda p, m=method: getattr(S.norm, m)(1.0, *p),
            np.array([0.5, 2.0]),
        )


def test_a_likelihood_of_noise_is_no_threshold():
    def weight(p, rng):
        rate = np.exp(p + 0.3 * rng.normal())
        return (
            stats.gamma.logpdf(2.0, 3, scale=rate)
            + stats.poisson.logpmf(4, rate)
            + stats.expon.cdf(rate - 1)
        )

    estimate = sa.derivative_estimate(weight, 0.2, method="triple", samples=4000, rng=0)
    nodes, masses = special.roots_hermitenorm(4000)

    class Nodes:
        normal = staticmethod(lambda: nodes)

    assert_unbiased(
        estimate, slopes(lambda p: weight(p, Nodes) @ masses / masses.sum(), 0.2, 0.02), 0.002
    )


def test_noise_that_leaves_a_support_is_a_threshold():
    def program(p, rng):
        return stats.uniform.pdf(rng.normal(p))

    estimate = sa.derivative_estimate(program, 0.2, samples=4000, rng=0)
    assert_unbiased(estimate, S.norm.pdf(-0.2) - S.norm.pdf(0.8))
    assert estimate.stderr < 0.01


@pytest.mark.parametrize("method", ["triple", "score"])
def test_the_likelihood_of_a_count(method):
    def program(p, rng):
        k = rng.binomial(4, p)
        return stats.binom.pmf(2, k, p) + stats.poisson.cdf(k, 2 * p) + stats.norm.logpdf(k, p)

    def mean(p):
        k = np.arange(5)
        return S.binom.pmf(k, 4, p) @ (
            S.binom.pmf(2, k, p) + S.poisson.cdf(k, 2 * p) + S.norm.logpdf(k, p)
        )

    estimate = sa.derivative_estimate(program, 0.4, samples=4000, rng=0, method=method)
    assert_unbiased(estimate, slopes(mean, 0.4, 1e-4))
    assert estimate.stderr < 0.15


@pytest.mark.parametrize(
    "name", ["bernoulli", "binom", "poisson", "nbinom", "geom", "norm", "expon"]
)
def test_a_log_density_has_the_samplers_score(name):
    from stochad._random import continuous, discrete

    family, params = {
        "bernoulli": (discrete.BERNOULLI, [0.3]),
        "binom": (discrete.BINOMIAL, [5, 0.3]),
        "poisson": (discrete.POISSON, [2.5]),
        "nbinom": (discrete.NEGATIVE_BINOMIAL, [2.5, 0.3]),
        "geom": (discrete.GEOMETRIC, [0.3]),
        "norm": (continuous.NORMAL, [0.3, 2.0]),
        "expon": (continuous.EXPONENTIAL, [2.0]),
    }[name]
    law, first = getattr(stats, name), [0] * (name == "expon") + params[:-1]
    density = law.logpmf if hasattr(law, "pmf") else law.logpdf
    slope = sa.derivative(lambda x: density(1, *first, x), params[-1])
    assert_allclose(slope, family.score(np.array([1]), *params)[-1], rtol=1e-12)


FAMILIES = dict([*distcont, *(x for x in distdiscrete if isinstance(x[0], str))])


@pytest.mark.filterwarnings("ignore::stochad.PrecisionWarning")
@pytest.mark.parametrize("name", FAMILIES)
def test_every_family_of_scipys_draws_from_rng(name):
    if name == "kstwo" and np.lib.NumpyVersion(np.__version__) < "2.3.0":
        pytest.skip("this NumPy's nditer crashes on any operand whose conversion raises")
    law = getattr(scipy.stats, name)(*FAMILIES[name])
    slow = name in ("studentized_range", "ksone", "kstwo", "levy_stable", "gausshyper")

    def program(p, rng):
        x = np.arctan(law.rvs(random_state=rng) + law.rvs(2, rng).sum())
        return p * x, x

    estimate = sa.derivative_estimate(program, 0.5, samples=2 if slow else 16, rng=0)
    assert estimate.derivative[0] == pytest.approx(estimate.value[1])
    assert estimate.value_stderr[1] > 0
