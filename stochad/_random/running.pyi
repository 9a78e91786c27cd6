from typing import Any, Self

class Running:
    rng: Any
    seeds: Any  # a `Seeds`, once this sample has drawn a seed or used one
    def __init__(self, rng: object | None) -> None: ...  # None hides any enclosing run.
    def __enter__(self) -> Self: ...
    def __exit__(self, *exception: object) -> None: ...

def running() -> Running | None: ...
