"""Gene expression by Gillespie's direct method, from two uniforms, as textbooks give it.

One uniform makes the waiting time, which meets the end time; the other picks the reaction. A
change in the rates moves events across those thresholds, which no tangent shows. The estimator
notices, and gives each to the score function.
"""

from typing import Any

import numpy as np

import stochad as sa

END = 20.0
#: Of transcription, translation, and the decay of a transcript and of a protein.
RATES = np.array([0.6, 1.7329, 0.3466, 0.0023])


def proteins(rates: Any, rng: Any) -> Any:
    """Simulate the number of proteins at the end time, starting from no molecules."""
    transcription, translation, rna_decay, protein_decay = rates
    time, rna, protein = 0.0, 0, 0
    while True:
        a1, a2, a3, a4 = transcription, translation * rna, rna_decay * rna, protein_decay * protein
        total = a1 + a2 + a3 + a4
        time += -np.log(rng.random()) / total
        if time > END:
            return protein
        r = rng.random() * total
        if r < a1:
            rna += 1
        elif r < a1 + a2:
            protein += 1
        elif r < a1 + a2 + a3:
            rna -= 1
        else:
            protein -= 1


def expected_proteins(rates: Any) -> Any:
    """Solve the linear equations that the means obey."""
    transcription, translation, a, b = rates
    left_a, left_b = np.exp(-a * END), np.exp(-b * END)
    return transcription * translation / a * ((1 - left_b) / b - (left_b - left_a) / (a - b))


def main(samples: int = 20_000) -> tuple[sa.Estimate, Any]:
    estimate = sa.derivative_estimate(proteins, RATES, samples=samples, rng=0)
    exact = sa.grad(expected_proteins)(RATES)
    print(f"gradient in the four rates, by method {estimate.method!r}: {estimate}")
    print(f"exact: {exact.round(3)}")
    return estimate, exact


if __name__ == "__main__":
    main()
