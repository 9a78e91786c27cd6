import enum

from stochad._duals import TripleArray

FEW_BIRTHS: int

class ScalarPolicy(enum.IntEnum):
    GENERAL_PATH = 0
    ESCAPE = 1

class ScalarStream:
    key: int
    spare_key: int
    draws: int
    births: int
    def __init__(
        self,
        model: TripleArray,
        key: int,
        sample: int,
        coins_allowed: bool,
        policy: ScalarPolicy,
    ) -> None: ...
    def close(self) -> None: ...
    def force(self, number: int, step: int) -> None: ...
    def choose(self, limit: int) -> list[tuple[int, int, float]]: ...

class ScalarDraws:
    def _use(self, stream: ScalarStream) -> None: ...
