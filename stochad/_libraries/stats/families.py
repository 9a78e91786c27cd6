"""Stand-ins for SciPy's families and frozen distributions.

On plain values they are SciPy's, except that in a run they draw from its `rng`.
"""

from __future__ import annotations

import functools
import sys
from typing import Any

import numpy as np

from stochad._core import Traced, as_python, dtype_of, operand, shape_of
from stochad._libraries.arrays import packed
from stochad._libraries.generators import NUMPYS_OWN, Borrowed, made, seeded_by, serving
from stochad._libraries.stand_ins import StandIn, any_traced, in_derivative, original_of
from stochad._libraries.stats import continuous, discrete, vectors
from stochad._libraries.stats.laws import Law, cached_signature
from stochad._ops.base import Array, cast
from stochad._random.generator import Generator
from stochad._random.running import running

LAWS: dict[str, Law] = {**continuous.LAWS, **discrete.LAWS, **vectors.LAWS}


def _generator(state: object) -> Any:
    """Return what a `random_state` means here."""
    if (run := running()) is None:
        return original_of(state)
    if state is None or getattr(state, "__name__", "").endswith("numpy.random"):
        return serving(run, NUMPYS_OWN)
    if isinstance(state, Borrowed):
        return serving(run, state.__wrapped__)
    is_seed = isinstance(state, int | np.integer | Traced)
    return made(np.random.RandomState, np.random.RandomState, state) if is_seed else state


def _real(x: object) -> Any:
    if hasattr(type(x), "covariance"):  # one of SciPy's factored ones
        return x.covariance  # type: ignore[attr-defined]
    return None if x is None else operand(packed(x))


def _double(x: object) -> Any:
    return None if x is None else cast(_real(x), np.float64)


def _as_when_traced(law: Law | None, name: str) -> bool:
    """Say whether a plain run needs our formula, since SciPy's is random or may underflow."""
    if law is None or running() is None:
        return False
    return name in ("logcdf", "logsf") or (name == "cdf" and isinstance(law, vectors.Vectors))


class Method(StandIn):
    """A family's method. One with no `law` is an `rvs` that takes only constant parameters."""

    def __init__(self, original: Any, law: Law | None, name: str) -> None:
        super().__init__(original, None)
        self.law, self.name = law, name

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        law = self.law
        if self.name == "rvs":
            return self._draw(args, kwargs)
        if law is None or not (any_traced(args, kwargs) or _as_when_traced(law, self.name)):
            return self.__wrapped__(*args, **kwargs)
        with np.errstate(all="ignore"):
            return getattr(law, self.name)(*map(_double, law.arguments(self.name, args, kwargs)))

    def _draw(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Array:
        if self.law is None:
            state = _generator(kwargs.get("random_state"))
            return self.__wrapped__(*args, **{**kwargs, "random_state": state} if state else kwargs)
        *params, size, state = self.law.arguments("rvs", args, kwargs)
        rng = _generator(state)
        if not isinstance(rng, Generator):
            if running() is not None or not any_traced(tuple(params), {}):
                return self.__wrapped__(*params, size=size, random_state=rng)
            rng = seeded_by(NUMPYS_OWN if rng is None else rng)  # as under `grad`
        x = self.law.rvs(rng, size, *map(_real, params))  # type: ignore[attr-defined]
        return x if shape_of(x) or dtype_of(x).kind == "f" else as_python(x)


class Family(StandIn):
    def __init__(self, original: object) -> None:
        super().__init__(original, None)
        kind = type(original)
        is_scipys = kind.__module__.startswith("scipy.stats")
        self.law = LAWS.get(kind.__name__.removesuffix("_gen")) if is_scipys else None

    def __call__(self, *args: Any, **kwargs: Any) -> Frozen:
        frozen = Frozen(self, args, kwargs)
        if not (in_derivative() or any_traced(args, kwargs)):
            frozen._scipys  # noqa: B018  SciPy checks some parameters now.
        return frozen

    freeze = __call__

    def _method(self, name: str, original: object) -> StandIn | None:
        known = name == "rvs" or (self.law and name in self.law.methods)
        return Method(original, self.law, name) if known else None

    def __setattr__(self, name: str, value: object) -> None:
        if name == "random_state":
            self.__wrapped__.random_state = original_of(value)
        else:
            vars(self)[name] = value


class Maker(StandIn):
    """A class whose instances are families: in a run, they too must draw from its `rng`."""

    def __init__(self, original: type) -> None:
        super().__init__(original, None)

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        family = self.__wrapped__(*args, **kwargs)
        if running() is None:
            return family
        if kwargs.get("seed") is not None:
            family._random_state = _generator(kwargs["seed"])
            return family
        return Family(family)

    def __mro_entries__(self, bases: tuple[object, ...]) -> tuple[type]:
        return (self.__wrapped__,)

    def __instancecheck__(self, x: object) -> bool:
        return isinstance(x, self.__wrapped__)

    def __subclasscheck__(self, kind: type) -> bool:
        return issubclass(kind, self.__wrapped__)

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        return Maker


class Frozen:
    """A family with its parameters. SciPy's own, which is slow to make, is made if need be."""

    def __init__(self, family: Family, args: tuple[Any, ...], kwds: dict[str, Any]) -> None:
        self._family, self.args, self.kwds = family, args, kwds
        #: A seed that it was given in a run. One from before is left behind, as a generator is.
        self._state = (
            None if kwds.get("seed") is None or not running() else _generator(kwds["seed"])
        )

    @functools.cached_property
    def _scipys(self) -> Any:
        return self._family.__wrapped__(*self.args, **self.kwds)

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        return type(vars(self)["_scipys"]) if "_scipys" in vars(self) else Frozen

    def __repr__(self) -> str:
        return repr(self._scipys) if "_scipys" in vars(self) else f"<frozen {self._family!r}>"

    def __reduce__(self) -> tuple[object, ...]:
        return Frozen, (self._family, self.args, self.kwds), vars(self)

    @property
    def random_state(self) -> object:
        return self._state or self._scipys.random_state

    @random_state.setter
    def random_state(self, seed: object) -> None:
        if running() is None:
            self._scipys.random_state = original_of(seed)
        else:
            self._state = _generator(seed)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("__"):
            raise AttributeError(name)
        law = self._family.law
        if name == "rvs" or (law and name in law.methods):
            return functools.partial(call_frozen, self, name)
        traced_moment = name in ("mean", "cov") and any_traced(self.args, self.kwds)
        if traced_moment and isinstance(law, vectors.MultivariateNormal):
            return law.moments(*map(_double, self.parameters()))[name == "cov"]
        return getattr(self._scipys, name)

    def parameters(self) -> list[Any]:
        """Return all the law's parameters by position."""
        assert self._family.law is not None
        return parameters(self._family.law, self.args, self.kwds)


def parameters(law: Law, args: tuple[Any, ...], kwds: dict[str, Any]) -> list[Any]:
    """Return the parameters of a law that is frozen with these arguments."""
    names = list(cached_signature(law, "rvs").parameters)[:-2]
    named = {
        name: x for name, x in kwds.items() if name in names or not isinstance(law, vectors.Vectors)
    }
    return law.arguments("rvs", args[: len(names)], named)[:-2]


def thawed(name: str, params: list[Any], args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    """Return the arguments of a family's method, from those of a frozen distribution's."""
    first = [kwargs.pop(key) for key in ("x", "k", "q") if key in kwargs]
    return (*params, *args) if name == "rvs" else (*first, *args, *params)


def call_frozen(frozen: Frozen, name: str, /, *args: Any, **kwargs: Any) -> Any:
    law = frozen._family.law
    if name == "rvs" and len(args) < 2 and kwargs.get("random_state") is None and frozen._state:
        kwargs["random_state"] = frozen._state
    if name == "rvs" and law is None:
        named = {**dict(zip(("size", "random_state"), args, strict=False)), **kwargs}
        return Method(frozen._scipys.rvs, None, name)(**named)
    ours = any(isinstance(x, Generator) for x in (*args, *kwargs.values()))
    draws = name == "rvs" and (ours or running() is not None)
    traced = any_traced((args, frozen.args, [*frozen.kwds.values()]), kwargs)
    # One of vectors has options that only SciPy's own keeps.
    is_scipys = "_scipys" in vars(frozen) or isinstance(law, vectors.Vectors)
    if is_scipys and not (draws or traced or _as_when_traced(law, name)):
        named = {key: original_of(x) for key, x in kwargs.items()}
        return getattr(frozen._scipys, name)(*map(original_of, args), **named)
    return getattr(frozen._family, name)(*thawed(name, frozen.parameters(), args, kwargs), **kwargs)


def stand_in(x: Any) -> Any:
    """Return the stand-in for a family or a frozen distribution, and anything else as it is."""
    if (stats := sys.modules.get("scipy.stats")) is None or not hasattr(stats, "dirichlet"):
        return x
    if x is stats.rv_discrete or x is stats.rv_histogram:
        return Maker(x)
    kind = type(x)
    # SciPy has no public name for the base of its multivariate families.
    if issubclass(kind, (stats.rv_continuous, stats.rv_discrete, type(stats.dirichlet).mro()[1])):
        return Family(x)
    if issubclass(kind, stats.distributions.rv_frozen):
        frozen = Frozen(Family(x.dist), x.args, x.kwds)
    elif kind.__module__.startswith("scipy.stats") and kind.__name__.endswith("_frozen"):
        family = Family(getattr(stats, kind.__name__.removesuffix("_frozen"), x))
        given = family.law.parameters_of(x) if isinstance(family.law, vectors.Vectors) else ()
        frozen = Frozen(family, given, {})
    else:
        return x
    frozen._scipys = x
    return frozen
