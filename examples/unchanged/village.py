"""An agent-based epidemic, on NumPy's global generator."""

import numpy as np

DEFAULTS = {"population": 40, "initial_cases": 3, "contacts": 3, "days": 15}


class Person:
    def __init__(self) -> None:
        self.state = "S"
        self.exposed = False


class Village:
    def __init__(self, params: dict[str, float], seed: int | None = None) -> None:
        if seed is not None:
            np.random.seed(seed)
        self.params = params
        self.people = [Person() for _ in range(DEFAULTS["population"])]
        for person in self.people[: DEFAULTS["initial_cases"]]:
            person.state = "I"

    def step(self) -> None:
        for person in self.people:
            if person.state != "I":
                continue
            for _ in range(DEFAULTS["contacts"]):
                other = self.people[np.random.randint(len(self.people))]
                if other.state == "S" and np.random.rand() < self.params["transmission"]:
                    other.exposed = True
        for person in self.people:
            if person.state == "I" and np.random.rand() < self.params["recovery"]:
                person.state = "R"
            elif person.state == "S" and person.exposed:
                person.state = "I"

    def run(self) -> float:
        """Return the share of the people who were ever infected."""
        for _ in range(DEFAULTS["days"]):
            self.step()
        return np.mean([person.state != "S" for person in self.people])
