"""The reference programs with their score functions written out, in NumPy and in JAX.

Each function returns a program's output and the derivative of its log probability. It is written
once, for a leading batch axis in NumPy and for one sample under JAX's `vmap`.
"""

import importlib.util
from collections.abc import Callable
from typing import Any

import numpy as np

from bench.programs import FLIP, MIXING, WEIGHTS

Step = Callable[[Any, Any], Any]


class NumpyDraws:
    xp: Any = np

    def __init__(self, rng: np.random.Generator, samples: int) -> None:
        self.rng, self.batch = rng, (samples,)

    def coins(self, p: Any, *shape: int) -> Any:
        return self.rng.random((*self.batch, *shape), np.float32) < p

    def binomial(self, n: Any, p: Any) -> Any:
        return self.rng.binomial(n, p, self.batch)

    def normal(self) -> Any:
        return self.rng.standard_normal(self.batch)

    def repeat(self, count: int, step: Step, state: Any) -> Any:
        for _ in range(count):
            state = step(self, state)
        return state


class JaxDraws:
    batch = ()

    def __init__(self, key: Any) -> None:
        import jax

        self.jax, self.xp, self.key = jax, jax.numpy, key

    def _next(self) -> Any:
        self.key, key = self.jax.random.split(self.key)
        return key

    def coins(self, p: Any, *shape: int) -> Any:
        return self.jax.random.uniform(self._next(), shape, "float32") < p

    def binomial(self, n: Any, p: Any) -> Any:
        return self.jax.random.binomial(self._next(), n, p)

    def normal(self) -> Any:
        return self.jax.random.normal(self._next())

    def repeat(self, count: int, step: Step, state: Any) -> Any:
        keys = self.jax.random.split(self._next(), count)
        return self.jax.lax.scan(lambda s, key: (step(JaxDraws(key), s), None), state, keys)[0]


def binomial_score(count: Any, n: Any, p: Any) -> Any:
    return (count - n * p) / (p * (1 - p))


def infection_score(xp: Any, new: Any, susceptible: Any, p: float, share: Any) -> Any:
    """The score of `new` infections, each with probability 1 - exp(-p * share)."""
    force = -xp.expm1(-p * share)
    return (new - susceptible * force) * share / xp.maximum(force, 1e-30)


def toy(draw: Any, p: float) -> Any:
    spread = p * (1 - p)
    count, coin, noise = draw.binomial(10, p), draw.coins(p), draw.normal()
    value = spread * (2 * count + 3 * coin) * (count + spread * noise)
    # The spread's part is pathwise, and the program's third result.
    direct = (1 - 2 * p) * (2 * count + 3 * coin) * (count + 2 * spread * noise)
    return value, binomial_score(count + coin, 11, p), direct


def coin_loss(draw: Any, p: float) -> Any:
    coins = draw.coins(p, 10_000)
    return (coins @ WEIGHTS / 10_000 - 0.1) ** 2, binomial_score(coins.sum(-1), 10_000, p)


def coin_model(draw: Any, p: float) -> Any:
    coins = draw.coins(p, 1000)
    value = (draw.xp.tanh((1.0 * coins) @ MIXING.T) ** 2).sum(-1)
    return value, binomial_score(coins.sum(-1), 1000, p)


def walk(draw: Any, p: float) -> Any:
    xp = draw.xp

    def step(draw: Any, state: Any) -> Any:
        x, score = state
        chance = xp.exp(-x / p)
        up = draw.coins(chance)
        return x + 2 * up - 1, score + (up - chance) * x / p**2 / xp.maximum(1 - chance, 1e-30)

    x, score = draw.repeat(100, step, (xp.zeros(draw.batch),) * 2)
    return x**2, score


def queue(draw: Any, p: float) -> Any:
    xp = draw.xp

    def step(draw: Any, state: Any) -> Any:
        length, total, arrivals = state
        arrival = draw.coins(p)
        length = xp.maximum(length + arrival - draw.coins(0.5), 0)
        return length, total + length, arrivals + arrival

    _, total, arrivals = draw.repeat(500, step, (xp.zeros(draw.batch, "int32"),) * 3)
    return total / 500, binomial_score(arrivals, 500, p)


def sir(draw: Any, p: float) -> Any:
    xp = draw.xp

    def step(draw: Any, state: Any) -> Any:
        susceptible, infected, score = state
        new = draw.binomial(susceptible, -xp.expm1(-p * infected / 1000)).astype("int32")
        recovered = draw.binomial(infected, 0.1).astype("int32")
        score = score + infection_score(xp, new, susceptible, p, infected / 1000)
        return susceptible - new, infected + new - recovered, score

    start = (*(xp.full(draw.batch, n, "int32") for n in (990, 10)), xp.zeros(draw.batch))
    susceptible, _, score = draw.repeat(50, step, start)
    return 1000 - susceptible, score


def agents(draw: Any, p: float) -> Any:
    xp = draw.xp

    def step(draw: Any, state: Any) -> Any:
        susceptible, infected, score = state
        share = infected.sum(-1) / 2000
        new = draw.coins(-xp.expm1(-p * share)[..., None], 2000) & susceptible
        score = score + infection_score(xp, new.sum(-1), susceptible.sum(-1), p, share)
        return susceptible & ~new, (infected & ~draw.coins(0.1, 2000)) | new, score

    infected = xp.broadcast_to(xp.arange(2000) < 20, (*draw.batch, 2000))
    susceptible, _, score = draw.repeat(30, step, (~infected, infected, xp.zeros(draw.batch)))
    return 2000 - susceptible.sum(-1), score


def life(draw: Any, p: float) -> Any:
    xp = draw.xp

    def step(draw: Any, board: Any) -> Any:
        a = xp.pad(board, [(0, 0)] * len(draw.batch) + [(1, 1)] * 2)
        near = a[..., 2:, 1:-1] + a[..., :-2, 1:-1] + a[..., 1:-1, 2:] + a[..., 1:-1, :-2]
        return board ^ draw.coins(xp.asarray(FLIP, "float32")[5 * board + near], 25, 25)

    start = draw.coins(p, 25, 25).astype("int8")
    return draw.repeat(10, step, start).sum((-2, -1)), binomial_score(start.sum((-2, -1)), 625, p)


def contributions(parts: list[Any]) -> np.ndarray:
    """Return each sample's estimate, with the other samples' mean as its baseline."""
    value, score, *direct = (np.concatenate(column) for column in zip(*parts, strict=True))
    return (value - value.mean()) * (len(value) / (len(value) - 1)) * score + sum(direct)


def estimators(name: str, p: float, samples: int, count: int) -> dict[str, Callable[[], Any]]:
    """Return a call for each installed library, which takes the samples in `count` batches."""
    program, batch, batches = globals()[name], samples // count, range(count)

    def in_numpy() -> np.ndarray:
        draw = NumpyDraws(np.random.default_rng(0), batch)
        return contributions([program(draw, p) for _ in batches])

    if importlib.util.find_spec("jax") is None:
        return {"NumPy": in_numpy}
    import jax

    jax.config.update("jax_enable_x64", True)
    each = jax.vmap(lambda key: program(JaxDraws(key), p))
    compiled = jax.jit(lambda seed: each(jax.random.split(jax.random.key(seed), batch)))
    return {"NumPy": in_numpy, "JAX": lambda: contributions([compiled(i) for i in batches])}
