"""The gradient of a likelihood through a particle filter, checked against the Kalman filter.

The hidden state follows x' = pull · x + spread · noise from x = 0, and is observed with noise.
The filter's estimate of the likelihood is unbiased, and so is the gradient of that estimate.
"""

from typing import Any

import numpy as np

import stochad as sa

OBSERVED = np.array([0.9, 1.6, 1.1, 2.0, 1.4, 0.3, -0.5, 0.2])
NOISE_VARIANCE = 0.5
PARTICLES = 50


def density(error: Any, variance: Any) -> Any:
    return np.exp(-(error**2) / (2 * variance)) / np.sqrt(2 * np.pi * variance)


def particle_likelihood(params: Any, rng: Any) -> Any:
    pull, spread = params
    particles, weights = np.zeros(PARTICLES), 1.0
    for y in OBSERVED:
        particles = rng.normal(pull * particles, spread)
        weights = weights * density(y - particles, NOISE_VARIANCE)
        # Resample by frozen chances. A new weight has value 1, and carries what was frozen.
        chances = weights / weights.sum()
        parents = rng.choice(PARTICLES, size=PARTICLES, p=sa.stop_gradient(chances))
        particles, weights = particles[parents], weights.mean() * sa.new_weight(chances[parents])
    return weights.mean()


def kalman_likelihood(params: Any) -> Any:
    pull, spread = params
    mean, variance, likelihood = 0.0, 0.0, 1.0
    for y in OBSERVED:
        mean, variance = pull * mean, pull**2 * variance + spread**2
        likelihood = likelihood * density(y - mean, variance + NOISE_VARIANCE)
        gain = variance / (variance + NOISE_VARIANCE)
        mean, variance = mean + gain * (y - mean), (1 - gain) * variance
    return likelihood


def main(samples: int = 2000) -> tuple[sa.Estimate, Any]:
    params = np.array([0.5, 1.0])
    likelihood, gradient = sa.value_and_grad(kalman_likelihood)(params)

    # In units of the exact likelihood, the gradient is that of the log likelihood.
    def relative(params: Any, rng: Any) -> Any:
        return particle_likelihood(params, rng) / likelihood

    estimate = sa.derivative_estimate(relative, params, samples=samples, rng=0)
    exact = gradient / likelihood
    print(f"gradient of the log likelihood in (pull, spread): {estimate}")
    print(f"Kalman filter: {exact.round(3)}")
    return estimate, exact


if __name__ == "__main__":
    main()
