"""Train a small PyTorch network that reads an outbreak's rates off a town's features.

Each town has a crowding and an access to care. A true law, which the network never sees, turns
those into the rates of infection and recovery. The data are one simulated outbreak for each town.
"""

import sys
from pathlib import Path
from typing import Any

import numpy as np
import torch
from matplotlib.figure import Figure

from stochad.torch import expectation

PEOPLE, DAYS, TOWNS, BATCH = 1000, 15, 64, 8


def outbreak(rates: Any, rng: Any) -> Any:
    """Simulate the share of a town that is infected on each day."""
    susceptible, infected, days = PEOPLE - 30, 30, []
    for _ in range(DAYS):
        new = rng.binomial(susceptible, 1 - np.exp(-rates[0] * infected / PEOPLE))
        recovered = rng.binomial(infected, 1 - np.exp(-rates[1]))
        susceptible, infected = susceptible - new, infected + new - recovered
        days.append(infected / PEOPLE)
    return np.stack(days)


def true_rates(features: torch.Tensor) -> torch.Tensor:
    crowding, care = features.T
    return torch.stack([0.5 + 0.7 * crowding**2, 0.1 + 0.25 * torch.sqrt(care)], dim=1)


def train(steps: int) -> tuple[list[float], torch.Tensor, torch.Tensor]:
    """Return each step's loss, and the true and the learned rates of towns that it never saw."""
    torch.manual_seed(0)
    features, rng = torch.rand(TOWNS, 2), np.random.default_rng(0)
    observed = torch.tensor(np.array([outbreak(x, rng) for x in true_rates(features).numpy()]))
    network = torch.nn.Sequential(
        torch.nn.Linear(2, 16), torch.nn.Tanh(), torch.nn.Linear(16, 2), torch.nn.Softplus()
    )
    optimizer, losses = torch.optim.Adam(network.parameters(), 0.03), []
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, steps)
    for _ in range(steps):
        towns = torch.randperm(TOWNS)[:BATCH]
        means = expectation(outbreak, network(2 * features[towns] - 1), samples=128, batch=True)
        loss = torch.mean((means - observed[towns]) ** 2)
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        schedule.step()
        losses.append(loss.item())
    fresh = torch.rand(100, 2)
    return losses, true_rates(fresh), network(2 * fresh - 1).detach()


def main(path: Path, steps: int = 100) -> float:
    losses, truth, learned = train(steps)
    figure = Figure(figsize=(8, 3.5), layout="constrained")
    progress, rates = figure.subplots(1, 2)
    progress.semilogy(np.arange(1, steps + 1), losses)
    progress.set(xlabel="step", ylabel="squared error of the mean", title="Training")
    rates.axline((0, 0), slope=1, color="0.7", lw=1)
    for k, name in enumerate(["infection", "recovery"]):
        rates.plot(truth[:, k].numpy(), learned[:, k].numpy(), ".", label=name)
    rates.set(xlabel="true rate", ylabel="learned rate", title="100 new towns")
    rates.legend(frameon=False)
    path.parent.mkdir(parents=True, exist_ok=True)
    figure.savefig(path, dpi=100)
    error = (learned / truth - 1).abs().median().item()
    print(f"On new towns, the rates are off by {error:.1%} in the median.\nplot: {path}")
    return error


if __name__ == "__main__":
    main(Path(sys.argv[1] if len(sys.argv) > 1 else "out/torch_rates.png"))
