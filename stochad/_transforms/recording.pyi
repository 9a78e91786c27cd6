from collections.abc import Callable, Sequence
from typing import Any

from stochad._trees import Structure

class Recording:
    structure: Structure
    out_structure: Structure
    aux: Any
    leaves: list[Any]
    values: list[Any]
    def __init__(self, f: Callable[[Any], Any], point: Any, has_aux: bool = False) -> None: ...
    def hand_over(self) -> Any: ...
    def pull(self, seeds: Sequence[Any], retain: bool = True) -> list[Any]: ...
    def gradient(self) -> tuple[Any, Any]: ...
