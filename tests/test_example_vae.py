"""The autoencoder's loss is the negative ELBO, and training lowers it."""

import itertools

import numpy as np
import pytest
from scipy import special, stats

pytest.importorskip("sklearn")

from examples import vae


def test_the_loss_has_the_mean_that_enumerating_the_codes_gives():
    rng, image = np.random.default_rng(0), vae.digits()[1][:1]
    params = vae.initial(rng)
    codes = np.array(list(itertools.product([0, 1], repeat=vae.LATENTS)))
    log_q = stats.bernoulli.logpmf(codes, special.expit(vae.network(image, *params[:4]))).sum(1)
    log_p = stats.bernoulli.logpmf(image, special.expit(vae.network(codes, *params[4:]))).sum(1)
    exact = np.exp(log_q) @ (log_q + vae.LATENTS * np.log(2) - log_p)
    losses = [vae.loss(params, rng, np.tile(image, (200, 1))) for _ in range(100)]
    assert abs(np.mean(losses) - exact) < 4 * stats.sem(losses)


def test_triples_beat_independent_pixels_and_the_score_function(tmp_path):
    final, baseline = vae.main(tmp_path / "vae.png", steps=200)
    assert final["stochastic triples"] < baseline - 1
    assert final["stochastic triples"] < final["score function"]
    assert (tmp_path / "vae.png").read_bytes().startswith(b"\x89PNG")
