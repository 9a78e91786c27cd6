"""What wrapping a function as a primitive costs."""

from typing import Any

import numpy as np

import stochad as sa
from bench.programs import MIXING, coin_model
from bench.timing import best_times, table

SAMPLES, CALLS = 5000, 200


def model(coins: Any) -> Any:
    return np.sum(np.tanh(coins @ MIXING.T) ** 2, axis=-1)


def model_rule(primals: Any, tangents: Any) -> Any:
    hidden = np.tanh(primals[0] @ MIXING.T)
    return np.sum(2 * hidden * (1 - hidden**2) * (tangents[0] @ MIXING.T), axis=-1)


def main() -> None:
    identity, one = sa.primitive(lambda x: x), np.ones(1)
    identity.jvp_rule(lambda primals, tangents: tangents[0])

    def repeat(x: Any, f: Any = identity) -> Any:
        for _ in range(CALLS):
            x = f(x)
        return x

    ufunc, *calls = best_times(
        lambda: repeat(one, np.negative),
        lambda: repeat(one),
        lambda: sa.jvp(repeat, (one,), (one,)),
    )
    rows = [
        [f"a call {kind}, in ufunc calls", t / ufunc, 15]
        for kind, t in zip(("on a plain array", "on a dual"), calls, strict=True)
    ]

    fast = sa.primitive(model, signature="(n)->()", vectorized=True)
    fast.jvp_rule(model_rule)
    found, rng = {}, np.random.default_rng(0)

    def estimate(wrapped: Any) -> None:
        f = coin_model if wrapped is None else lambda p, rng: wrapped(rng.binomial(1, p, size=1000))
        found[wrapped] = sa.derivative_estimate(f, 0.3, samples=SAMPLES, rng=0).stderr ** 2

    bare = sa.primitive(model)
    plain, unwrapped, without, ruled = best_times(
        lambda: coin_model(0.3, rng), *[lambda w=w: estimate(w) for w in (None, bare, fast)]
    )
    rows += [
        ["coin_model without a rule, in plain runs", without / SAMPLES / plain, 2.5],
        ["with a vectorized rule: time over unwrapped", ruled / unwrapped, 1.5],
        ["with a vectorized rule: variance over unwrapped", float(found[fast] / found[None]), 1.5],
    ]
    table("Primitives", ["", "measured", "target"], rows)
