"""Train a variational autoencoder whose latent code is a row of coin flips.

No gradient passes through a coin, so the encoder needs an estimator. This compares two unbiased
ones, stochastic triples and the score function, on scikit-learn's 8 × 8 images of digits.
"""

import sys
from pathlib import Path
from typing import Any

import numpy as np
from sklearn.datasets import load_digits

import stochad as sa
from stochad import nn

PIXELS, HIDDEN, LATENTS = 64, 64, 12
BATCH, SAMPLES = 64, 2
ESTIMATORS: dict[str, dict[str, Any]] = {
    "stochastic triples": {"method": "triple", "alternatives": 4},
    "score function": {"method": "score"},
}


def digits() -> tuple[Any, Any]:
    """Return black-and-white images to train on, and others to hold out."""
    images = np.random.default_rng(0).permutation(load_digits().data >= 8).astype(float)
    return images[:1500], images[1500:]


def initial(rng: Any) -> Any:
    def layer(inputs: int, outputs: int) -> Any:
        return rng.normal(0, inputs**-0.5, (inputs, outputs)), np.zeros(outputs)

    return [
        *layer(PIXELS, HIDDEN),
        *layer(HIDDEN, LATENTS),
        *layer(LATENTS, HIDDEN),
        *layer(HIDDEN, PIXELS),
    ]


def network(x: Any, w1: Any, b1: Any, w2: Any, b2: Any) -> Any:
    return nn.tanh(x @ w1 + b1) @ w2 + b2


def surprise(logits: Any, ones: Any) -> Any:
    """Return each row's -log probability under independent coins with these logits."""
    return np.sum(nn.softplus(logits) - ones * logits, axis=1)


def loss(params: Any, rng: Any, images: Any) -> Any:
    """Return the negative ELBO in nats an image, with fair coins as the prior."""
    logits = network(images, *params[:4])
    p = nn.sigmoid(logits)
    code = rng.binomial(1, p)
    divergence = LATENTS * np.log(2) - surprise(logits, p)
    # Rows meet only in this mean, which is linear, so each image keeps its own jumps.
    return np.mean(surprise(network(code, *params[4:]), images) + divergence)


def independent_pixels(train: Any, held_out: Any) -> float:
    """Return the loss of a model with no code, which knows how often each pixel is on."""
    p = (train.sum(0) + 1) / (len(train) + 2)
    return np.mean(surprise(np.log(p / (1 - p)), held_out))


def fit(train: Any, held_out: Any, steps: int, **estimator: Any) -> dict[int, float]:
    """Take Adam steps, and return the held-out loss along the way."""
    rng = np.random.default_rng(1)
    params = initial(rng)
    means, squares = ([np.zeros_like(x) for x in params] for _ in range(2))
    repeated, curve = np.tile(held_out, (5, 1)), {}
    for step in range(1, steps + 1):
        batch = rng.choice(train, BATCH)
        estimate = sa.derivative_estimate(
            loss, params, args=(batch,), samples=SAMPLES, rng=rng, mode="reverse", **estimator
        )
        for x, slope, mean, square in zip(params, estimate.derivative, means, squares, strict=True):
            mean += 0.1 * (slope - mean)
            square += 0.01 * (slope**2 - square)
            x -= 0.005 * mean / (1 - 0.9**step) / (np.sqrt(square / (1 - 0.99**step)) + 1e-8)
        if step % 25 == 0:
            curve[step] = loss(params, np.random.default_rng(2), repeated)
    return curve


def plot(curves: dict[str, dict[int, float]], baseline: float, path: Path) -> None:
    from matplotlib.figure import Figure

    figure = Figure(figsize=(7, 4), layout="constrained")
    axes = figure.subplots()
    for name, curve in curves.items():
        axes.plot(list(curve), list(curve.values()), label=name)
    axes.axhline(baseline, color="gray", ls="--", label="independent pixels")
    axes.set(xlabel="Adam steps", ylabel="held-out negative ELBO (nats an image)", xlim=(0, None))
    axes.set_title(f"Autoencoder of digits with {LATENTS} Bernoulli latents")
    axes.legend(frameon=False)
    path.parent.mkdir(parents=True, exist_ok=True)
    figure.savefig(path, dpi=120)


def main(path: Path, steps: int = 1000) -> tuple[dict[str, float], float]:
    train, held_out = digits()
    baseline = independent_pixels(train, held_out)
    curves = {name: fit(train, held_out, steps, **how) for name, how in ESTIMATORS.items()}
    final = {name: curve[max(curve)] for name, curve in curves.items()}
    for name, value in (final | {"independent pixels": baseline}).items():
        print(f"{name:>20}: {value:.2f} nats")
    plot(curves, baseline, path)
    print(f"plot: {path}")
    return final, baseline


if __name__ == "__main__":
    main(Path(sys.argv[1] if len(sys.argv) > 1 else "out/vae.png"))
