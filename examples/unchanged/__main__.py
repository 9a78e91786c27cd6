"""Differentiates the three simulators as they are, beside their exact derivatives."""

from collections.abc import Callable
from typing import NamedTuple

import stochad as sa
from examples.unchanged import clinic, exact, expression, village


class Model(NamedTuple):
    program: Callable[..., float]
    point: dict[str, float]
    mean: Callable[[dict[str, float]], float]

    def exact_slopes(self, step: float = 1e-5) -> dict[str, float]:
        def moved(name: str, by: float) -> float:
            return self.mean({**self.point, name: self.point[name] + by})

        return {name: (moved(name, step) - moved(name, -step)) / (2 * step) for name in self.point}


MODELS = {
    village: Model(
        lambda params, rng: village.Village(params).run(),
        {"transmission": 0.12, "recovery": 0.2},
        exact.attack_rate,
    ),
    expression: Model(
        lambda rates, rng: expression.simulate(**rates),
        {"transcription": 2.0, "translation": 1.5},
        exact.proteins,
    ),
    clinic: Model(
        lambda rates, rng: clinic.mean_wait(**rates),
        {"arrival_rate": 0.7, "service_rate": 1.0},
        exact.mean_wait,
    ),
}


def main() -> None:
    for module, model in MODELS.items():
        sa.adapt(module)
        estimate = sa.derivative_estimate(model.program, model.point, samples=5000, rng=0)
        print(f"{module.__name__} ({estimate.engine})")
        for name, truth in model.exact_slopes().items():
            found = f"{estimate.derivative[name]:.3f} ± {estimate.stderr[name]:.3f}"
            print(f"  {name}: {found}; exactly, {truth:.3f}")


if __name__ == "__main__":
    main()
