"""Train a small convolutional network on scikit-learn's 8 × 8 images of digits."""

from typing import Any

import numpy as np
from sklearn.datasets import load_digits

import stochad as sa
from stochad import nn

BATCH, TRAINING_IMAGES = 50, 1400


def initial(rng: Any) -> list[Any]:
    params = []
    for shape in (16, 1, 3, 3), (32, 16, 3, 3), (10, 32 * 2 * 2):
        spread = np.sqrt(2 / np.prod(shape[1:]))  # keeps the scale of a signal through a ReLU
        params += [rng.normal(0, spread, shape), np.zeros(shape[0])]
    return [x.astype(np.float32) for x in params]


def logits(params: list[Any], images: Any) -> Any:
    w1, b1, w2, b2, w3, b3 = params
    x = nn.max_pool(nn.relu(nn.conv(images, w1, b1, padding="same")), 2)
    x = nn.avg_pool(nn.relu(nn.conv(x, w2, b2, padding="same")), 2)
    return x.reshape(len(images), -1) @ w3.T + b3


def loss(params: list[Any], images: Any, labels: Any) -> Any:
    return nn.cross_entropy(logits(params, images), labels)


def main(epochs: int = 20) -> float:
    """Train by gradient descent with momentum, and return the accuracy on held-out images."""
    rng, digits = np.random.default_rng(0), load_digits()
    images, labels = (digits.images[:, None] / 8 - 1).astype(np.float32), digits.target
    train, held_out = np.split(rng.permutation(len(images)), [TRAINING_IMAGES])
    params = initial(rng)
    velocities = [np.zeros_like(x) for x in params]
    for epoch in range(epochs):
        for batch in rng.permutation(train).reshape(-1, BATCH):
            slopes = sa.grad(loss)(params, images[batch], labels[batch])
            for x, velocity, slope in zip(params, velocities, slopes, strict=True):
                velocity += 0.1 * (slope - velocity)
                x -= 0.3 * (1 - epoch / epochs) * velocity
        accuracy = np.mean(logits(params, images[held_out]).argmax(1) == labels[held_out])
        print(f"epoch {epoch + 1:2}: {accuracy:.1%} of the held-out digits are right")
    return accuracy


if __name__ == "__main__":
    main()
