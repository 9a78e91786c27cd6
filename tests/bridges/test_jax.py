import numpy as np
import pytest

import stochad as sa
from tests.bridges.test_both import square

jax = pytest.importorskip("jax")
jnp, expectation = jax.numpy, sa.jax.expectation


def mean(p, key=0):
    return expectation(square, p, samples=10_000, rng=key)


@pytest.mark.parametrize("new_key", [jax.random.key, jax.random.PRNGKey, jnp.array])
def test_jit_and_vmap_give_the_plain_calls_results(new_key):
    both, rates = jax.value_and_grad(mean), jnp.array([1.0, 2.0, 2.0])
    keys = jnp.stack([new_key(seed) for seed in range(3)])
    plain = np.transpose([both(rate, key) for rate, key in zip(rates, keys, strict=True)])
    assert plain == pytest.approx(np.array([[2, 6, 6], [3, 5, 5]]), rel=0.06)
    assert plain[0, 1] != plain[0, 2]
    np.testing.assert_array_equal(jax.jit(jax.vmap(both))(rates, keys), plain)
    inside = jax.grad(lambda rates: jax.vmap(jax.jit(mean))(rates, keys).sum())(rates)
    np.testing.assert_array_equal(inside, plain[1])


def test_other_transforms():
    def total(p):
        return jax.lax.scan(
            lambda x, key: (x + jax.checkpoint(mean)(p, key), None), 0.0, jnp.arange(2)
        )

    assert jax.grad(lambda p: total(p)[0])(2.0) == pytest.approx(10, rel=0.02)
    assert jax.jacrev(mean)(jnp.array([1.0, 2.0])) == pytest.approx(np.diag([3, 5]), abs=0.1)


def test_doubles():
    with jax.enable_x64():
        assert [x.dtype for x in jax.value_and_grad(mean)(jnp.float64(2))] == [np.float64] * 2


def test_no_seed_gives_new_samples_under_jit():
    drawn = jax.jit(lambda p: expectation(lambda p, rng: rng.normal(p), p))
    assert drawn(0.0) != drawn(0.0)


def test_traced_args_and_a_batch_under_jit():
    def loss(p, weights):
        def program(p, rng, weights, size):
            return rng.poisson(p * weights, (size, 2))

        return expectation(program, p, args=(weights, 3), batch=True, rng=0).sum()

    gradient = jax.jit(jax.grad(loss))(jnp.ones(4), jnp.array([1.0, 2.0]))
    assert gradient == pytest.approx(np.full(4, 9), rel=0.05)
    with pytest.raises(sa.DerivativeLostError, match="args"):
        jax.jit(jax.grad(loss, 1))(jnp.ones(4), jnp.ones(2))


@pytest.mark.parametrize("wrap", [lambda f: f, jax.jit])
@pytest.mark.parametrize("second", [jax.hessian, lambda f: jax.grad(jax.grad(f))])
def test_a_second_derivative_raises(second, wrap):
    with pytest.raises(sa.UnsupportedOperationError, match="differentiated again"):
        wrap(second(wrap(lambda p: mean(p) + p**3)))(2.0)


def climb(p, rng):
    x = 0
    while x < 300:
        x += 1 if rng.random() < p else -1
    return x


@pytest.mark.parametrize(
    ("program", "point", "expected"),
    [
        (lambda p, rng: rng.choice(3, p=p), [0, 0, 1.0], 2),
        (lambda p, rng: rng.binomial(5, p - 1.5), 2.5, 5),
        (climb, 1.0, 300),
    ],
)
def test_the_shapes_come_from_a_point_where_the_program_runs(program, point, expected):
    assert jax.jit(lambda p: expectation(program, p, samples=4))(jnp.array(point)) == expected


def test_an_example_serves_where_no_guess_does():
    def at(p, **options):
        return expectation(lambda p, rng: rng.binomial(5, p - 70), p, **options)

    with pytest.raises(sa.InvalidValueError, match="example="):
        jax.jit(at)(71.0)
    assert jax.jit(lambda p: at(p, example=(70.5,)))(71.0) == at(71.0) == 5


def test_a_closure_that_changes_after_tracing_is_refused():
    scale = [1.0]
    drawn = jax.jit(lambda p: expectation(lambda p, rng: rng.normal(scale[0] * p), p, rng=0))
    assert drawn(1.0) == pytest.approx(1, abs=0.15)
    scale[0] = 2.0
    with pytest.raises((jax.errors.JaxRuntimeError, ValueError), match="other values"):
        drawn(1.0).block_until_ready()
