"""The three simulators' exact means, from their Markov chains and moment equations."""

import numpy as np
from scipy import linalg, stats

from examples.unchanged import clinic, expression, village


def attack_rate(params: dict[str, float]) -> float:
    size, cases = village.DEFAULTS["population"], village.DEFAULTS["initial_cases"]
    counts = np.arange(size + 1)
    # One contact takes s unexposed people to s - 1, with a chance in proportion to s.
    hit = params["transmission"] * counts / size
    contact = np.diag(1 - hit) + np.diag(hit[1:], -1)
    spread = [np.linalg.matrix_power(contact, village.DEFAULTS["contacts"] * i) for i in counts]
    staying = stats.binom.pmf(counts, counts[:, None], 1 - params["recovery"])
    chances = np.zeros((size + 1, size + 1))  # by the susceptible and the infectious
    chances[size - cases, cases] = 1
    for _ in range(village.DEFAULTS["days"]):
        moves = np.einsum("si,ist,ij->stj", chances, spread, staying, optimize=True)
        s, left, stayed = np.nonzero(moves)
        chances = np.zeros_like(chances)
        np.add.at(chances, (left, stayed + s - left), moves[s, left, stayed])
    return 1 - counts @ chances.sum(axis=1) / size


def proteins(rates: dict[str, float], t_end: float = 8.0) -> float:
    decay = np.log(2) / np.array([expression.MRNA_HALF_LIFE, expression.PROTEIN_HALF_LIFE])
    flow = np.diag([0, *-decay]) + np.diag([rates["transcription"], rates["translation"]], -1)
    return linalg.expm(t_end * np.array(flow))[2, 0]


def mean_wait(rates: dict[str, float]) -> float:
    arrival, service = rates["arrival_rate"], rates["service_rate"]
    counts, leaves = np.arange(clinic.PATIENTS + 1), service / (arrival + service)
    # From the number that one patient finds to the number that the next one does.
    served = counts[:, None] + 1 - counts
    step = np.where(served >= 0, leaves ** np.abs(served) * np.where(counts, 1 - leaves, 1), 0)
    found = [np.linalg.matrix_power(step, n)[0] @ counts for n in range(clinic.PATIENTS)]
    return np.mean(found) / service
