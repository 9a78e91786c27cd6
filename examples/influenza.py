"""Fit a stochastic SIR model to an influenza outbreak in an English boarding school in 1978.

The data are from the British Medical Journal 1978, 1:587, as tabulated in the R package
`outbreaks`: how many of 763 pupils were in bed on 14 successive days.
"""

import sys
from pathlib import Path
from typing import Any

import numpy as np

import stochad as sa

IN_BED = np.array([3, 8, 26, 76, 225, 298, 258, 233, 189, 128, 68, 29, 14, 4])
PUPILS = 763
STEPS_A_DAY = 4


def outbreak(rates: Any, rng: Any) -> Any:
    """Simulate the number infected on each day."""
    beta, gamma = rates
    susceptible, infected = PUPILS - 3, 3
    recovery = 1 - np.exp(-gamma / STEPS_A_DAY)
    days = [infected]
    for _ in IN_BED[1:]:
        for _ in range(STEPS_A_DAY):
            new = rng.binomial(susceptible, 1 - np.exp(-beta * infected / PUPILS / STEPS_A_DAY))
            recovered = rng.binomial(infected, recovery)
            susceptible, infected = susceptible - new, infected + new - recovered
        days.append(infected)
    return np.stack(days)


def loss(rates: Any, rng: Any) -> Any:
    return np.mean((outbreak(rates, rng)[1:] - IN_BED[1:]) ** 2)


def plot(rates: Any, path: Path) -> None:
    from matplotlib.figure import Figure

    rng = np.random.default_rng(0)
    runs = np.array([outbreak(rates, rng) for _ in range(2000)])
    low, lower, median, upper, high = np.percentile(runs, [5, 25, 50, 75, 95], axis=0)
    days = np.arange(1, len(IN_BED) + 1)
    figure = Figure(figsize=(7, 4), layout="constrained")
    axes = figure.subplots()
    axes.fill_between(days, low, high, color="C0", alpha=0.2, lw=0, label="90% of simulations")
    axes.fill_between(days, lower, upper, color="C0", alpha=0.4, lw=0, label="50% of simulations")
    axes.plot(days, median, color="C0", label="median")
    axes.plot(days, IN_BED, "ko", label="observed")
    axes.set(xlabel="day", ylabel="pupils in bed", xticks=days, ylim=(0, None))
    axes.set_title(f"Boarding-school influenza, 1978: β = {rates[0]:.2f}, γ = {rates[1]:.2f}")
    axes.legend(frameon=False)
    path.parent.mkdir(parents=True, exist_ok=True)
    figure.savefig(path, dpi=120)


def main(path: Path) -> Any:
    def report(step: Any) -> None:
        if step.nit == 1 or step.nit % 25 == 0:
            print(
                f"step {step.nit:3}: beta {step.x[0]:.3f}  gamma {step.x[1]:.3f}  {step.fun:6.0f}"
            )

    # A rare jump ends an outbreak at its start, which gives triples a heavy tail here.
    rates = sa.minimize(loss, np.array([1.0, 0.3]), rng=1978, callback=report, method="score").x
    final = sa.derivative_estimate(loss, rates, samples=20_000, rng=0, method="score")
    print(f"fit: beta = {rates[0]:.3f}, gamma = {rates[1]:.3f} per day")
    print(f"expected squared error: {final.value:.0f} ± {final.value_stderr:.0f}")
    print(f"gradient there: {final}")
    plot(rates, path)
    print(f"plot: {path}")
    return rates, final


if __name__ == "__main__":
    main(Path(sys.argv[1] if len(sys.argv) > 1 else "out/influenza.png"))
