"""Calibrate a stochastic SIR model to an influenza outbreak in an English boarding school in 1978.

The data are from the British Medical Journal 1978, 1:587, as tabulated in the R package
`outbreaks`: how many of 763 pupils were in bed on 14 successive days.
"""

import sys
from pathlib import Path
from typing import Any

import numpy as np

import stochad as sa

IN_BED = [3, 8, 26, 76, 225, 298, 258, 233, 189, 128, 68, 29, 14, 4]
PUPILS = 763
STEPS_A_DAY = 4


def outbreak(rates: dict[str, float], rng: Any) -> Any:
    """Simulate the number infected on each day."""
    susceptible, infected = PUPILS - 3, 3
    recovery = 1 - np.exp(-rates["gamma"] / STEPS_A_DAY)
    days = [infected]
    for _ in IN_BED[1:]:
        for _ in range(STEPS_A_DAY):
            infection = 1 - np.exp(-rates["beta"] * infected / PUPILS / STEPS_A_DAY)
            new, recovered = rng.binomial(susceptible, infection), rng.binomial(infected, recovery)
            susceptible, infected = susceptible - new, infected + new - recovered
        days.append(infected)
    return np.stack(days)


def reproduction_number(fit: Any) -> tuple[float, float, float]:
    """Return beta / gamma and its 95% interval, from the covariance of their logarithms."""
    slopes = np.array([1 / fit.x["beta"], -1 / fit.x["gamma"]])
    factor = np.exp(1.96 * np.sqrt(slopes @ fit.covariance @ slopes))
    ratio = fit.x["beta"] / fit.x["gamma"]
    return ratio, ratio / factor, ratio * factor


def main(path: Path) -> Any:
    fit = sa.calibrate(outbreak, {"beta": 1.0, "gamma": 0.3}, IN_BED, rng=1978)
    print(fit)
    print("R0 = {:.1f}, with a 95% interval of {:.1f} to {:.1f}".format(*reproduction_number(fit)))
    axes = fit.plot()
    axes.set(xlabel="days since the first count", ylabel="pupils in bed")
    axes.set_title("Influenza in a boarding school, 1978")
    path.parent.mkdir(parents=True, exist_ok=True)
    axes.figure.savefig(path, dpi=120)
    print(f"plot: {path}")
    return fit


if __name__ == "__main__":
    main(Path(sys.argv[1] if len(sys.argv) > 1 else "out/influenza.png"))
