from typing import Any

DECLINE: int
ESCAPE: int
SCORE: int
FEW_BIRTHS: int

class Ledger:
    draws: int
    births: int
    score: float
    def __init__(
        self, model: Any, key: int, sample: int, coins_allowed: bool, job: int
    ) -> None: ...
    def close(self) -> None: ...
    def force(self, number: int, step: int) -> None: ...
    def choose(self, limit: int) -> list[tuple[int, int, float]]: ...

class ScalarDraws:
    def _use(self, ledger: Ledger) -> None: ...
