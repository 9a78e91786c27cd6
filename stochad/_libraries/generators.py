"""NumPy's and Python's generators. In a run, all that have no constant seed are its `rng`."""

from __future__ import annotations

import functools
import random
from collections.abc import Callable
from typing import Any, NoReturn

import numpy as np

from stochad._core import Traced, concrete
from stochad._errors import UnsupportedOperationError, user_line
from stochad._libraries import draws
from stochad._libraries.classes import class_stand_in
from stochad._libraries.stand_ins import Drawing, StandIn, any_traced, original_of
from stochad._ops.dispatch import known
from stochad._random.generator import Generator
from stochad._random.running import Running, running
from stochad._random.seeding import FreshSeed, is_fresh, note_constant, seeds_of
from stochad._random.source import Seed, Source, seed_key

GENERATORS = (np.random.RandomState, np.random.Generator, random.Random)
NUMPYS_OWN: np.random.RandomState = np.random.rand.__self__  # type: ignore[attr-defined]
PYTHONS_OWN: random.Random = random.random.__self__  # type: ignore[attr-defined]
_STATE = ("get_state", "set_state", "getstate", "setstate")


class Borrowed(StandIn):
    """A generator whose draws a run takes over."""

    def __init__(self, original: object) -> None:
        super().__init__(original, None)

    def _method(self, name: str, original: object) -> StandIn | None:
        return method_stand_in(original, self.__wrapped__, name)


class Seeding(StandIn):
    """A function that makes a generator, or seeds one."""


def _plain(seed: Any) -> Any:
    if isinstance(seed, list | tuple):
        return type(seed)(map(_plain, seed))
    return np.asarray(concrete(seed)).tolist() if isinstance(seed, Traced) else seed


def serving(run: Running, owner: object) -> Any:
    """Return what a run draws from in place of a generator that outlives it."""
    return run.rng if run.seeds is None else run.seeds.fixed.get(owner, run.rng)


def made(original: Any, kind: type, /, *args: Any, **kwargs: Any) -> Any:
    """Make a generator, or a part of one, from seeds. Those of one `kind` give the same numbers."""
    if (run := running()) is None:
        if original is np.random.default_rng and args and isinstance(args[0], Generator):
            return args[0]
        return original(*map(original_of, args), **{k: original_of(x) for k, x in kwargs.items()})

    def served(x: object) -> object:
        return serving(run, x.__wrapped__) if isinstance(x, Borrowed) else x

    args, kwargs = tuple(map(served, args)), {k: served(x) for k, x in kwargs.items()}
    seeds = [x for x in (*args, *kwargs.values()) if x is not None]
    if is_fresh(run, seeds[0] if len(seeds) == 1 else seeds or None, kind):
        if kind is np.random.SeedSequence:
            return FreshSeed()
        return Borrowed(random.Random(0)) if issubclass(kind, random.Random) else run.rng
    note_constant(run, passes_tangents=kind is random.Random)
    return original(*_plain(args), **{k: _plain(x) for k, x in kwargs.items()})


def _seed(original: Callable[..., None], owner: object, /, *args: Any, **kwargs: Any) -> None:
    if (run := running()) is None:
        return original(*args, **kwargs)
    kind = random.Random if isinstance(owner, random.Random) else np.random.RandomState
    seed = args[0] if args else kwargs.get("a", kwargs.get("seed"))
    generator = made(kind, kind, seed)
    if generator is run.rng or isinstance(generator, Borrowed):
        seeds_of(run).fixed.pop(owner, None)
    else:
        seeds_of(run).fixed[owner] = generator


def _no_state(rng: Generator, /, *args: object, **kwargs: object) -> NoReturn:
    raise UnsupportedOperationError(
        f"{user_line()} reads or sets a generator's state, but in an estimate its draws come from "
        "`rng`, which can't go back. Keep the numbers that are to be used again."
    )


def seeded_by(seed: Seed) -> Generator:
    """Return a generator whose draws differ between the rows of any running `vmap`."""
    return Generator._from_source(Source(seed_key(seed), None))


def _outside_a_run(method: Drawing, args: tuple[object, ...], kwargs: dict[str, object]) -> object:
    """Draw with traced parameters, as under `grad`."""
    if not any_traced(tuple(map(known, (*args, *kwargs.values()))), {}):
        return method.__wrapped__(*args, **kwargs)
    owner, inside = method._owner, method._inside
    rng = seeded_by(owner.getrandbits(64) if isinstance(owner, random.Random) else owner)
    return inside(rng, *args, **kwargs) if inside else getattr(rng, method._name)(*args, **kwargs)


def method_stand_in(original: Any, owner: object, name: str) -> StandIn | None:
    """Return the stand-in for a generator's method, or None if it neither draws nor seeds."""
    if name == "seed":
        return Seeding(original, functools.partial(_seed, original, owner))
    if name in _STATE:
        return Drawing(original, _no_state, owner, name, _outside_a_run)
    if isinstance(owner, random.Random):
        is_draw, inside = name in draws.PYTHON, draws.PYTHON.get(name)
    else:
        inside = draws.LEGACY.get(name) if isinstance(owner, np.random.RandomState) else None
        is_draw = inside is not None or (
            name[0] != "_" and callable(getattr(Generator, name, None))
        )
    return Drawing(original, inside, owner, name, _outside_a_run) if is_draw else None


def _serves_as(kind: type, x: object) -> bool:
    if kind is np.random.SeedSequence:
        return isinstance(x, FreshSeed)
    return kind is np.random.Generator and (run := running()) is not None and x is run.rng


_CLASSES = (
    *(np.random.Generator, np.random.RandomState, np.random.SeedSequence, np.random.PCG64),
    *(np.random.PCG64DXSM, np.random.MT19937, np.random.Philox, np.random.SFC64),
    *(random.Random, random.SystemRandom),
)
STAND_INS: dict[Any, Any] = {
    **{
        kind: class_stand_in(
            kind,
            functools.partial(made, kind, kind),
            functools.partial(_serves_as, kind),
        )
        for kind in _CLASSES
    },
    np.random.default_rng: Seeding(
        np.random.default_rng, functools.partial(made, np.random.default_rng, np.random.PCG64)
    ),
    **{
        function: method_stand_in(function, NUMPYS_OWN, function.__name__)
        for function in (np.random.seed, np.random.ranf, np.random.sample)
    },
}
