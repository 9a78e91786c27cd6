from collections.abc import Sequence

class Sites:
    names: list[str]
    lines: list[str]
    def __init__(self, names: Sequence[str] = ()) -> None: ...
    def here(self) -> int: ...
