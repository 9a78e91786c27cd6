"""What the capture makes of the libraries' stand-ins: their draws are those of `rng`."""

from __future__ import annotations

import random
from typing import Any

import numpy as np

from stochad._compile.capture import constants, containers, objects
from stochad._compile.capture.context import Value, now
from stochad._compile.capture.values import GENERATOR, Bound, Primitive, present
from stochad._compile.ir import Var, refuse
from stochad._libraries import draws
from stochad._libraries.adapt import adapt
from stochad._libraries.classes import original_class
from stochad._libraries.generators import STAND_INS, Borrowed, Seeding
from stochad._libraries.jitted import Jitted
from stochad._libraries.stand_ins import Drawing, StandIn
from stochad._libraries.stats import continuous, discrete, laws, vectors
from stochad._libraries.stats.families import (
    Family,
    Method,
    call_frozen,
    parameters,
    thawed,
)

#: The modules whose functions are read as a user's are.
INLINED = (draws, laws, continuous, discrete, vectors)
_PYTHONS = Borrowed(random.Random(0))
_DRAWING = (Drawing, Seeding, Borrowed, Family, Method)


def seen(x: Value) -> Value:
    """Return the original of a stand-in that only serves traced values, which a capture has not."""
    if isinstance(x, StandIn):
        return x if isinstance(x, _DRAWING) else x._inside if type(x) is Jitted else x.__wrapped__
    original = original_class(x)
    return x if original is x or original in STAND_INS else original


def _seeded(kind: type, /, *args: Value, **keywords: Value) -> Value:
    given = [present(x) for x in (*args, *keywords.values()) if x is not None]
    if given and not (len(given) == 1 and (given[0] is GENERATOR or type(given[0]) is Borrowed)):
        draw = now().seeds.get(given[0]) if len(given) == 1 and isinstance(given[0], Var) else None
        # Each seed must serve once: not twice in the text, nor in a loop that its draw is not in.
        if draw is None or kind in draw.kinds or draw.loops != tuple(now().loops):
            refuse("seeds a generator with other than a draw of its own. Leave the seed out")
        draw.kinds.add(kind)
    return _PYTHONS if issubclass(kind, random.Random) else GENERATOR


def _reseed(kind: type, /, *args: Value, **keywords: Value) -> None:
    _seeded(kind, *args, **keywords)


def _method(method: Method, /, *args: Value, **keywords: Value) -> Value:
    if method.law is None:
        refuse("draws from a family of SciPy's that the compiler doesn't have")
    given = method.law.arguments(method.name, args, keywords)
    if method.name != "rvs":
        try:
            plain = [containers.plain(x) for x in given]
        except LookupError:
            return now().call(getattr(method.law, method.name), *map(containers.operand, given))
        return constants.compute(method.__wrapped__, plain)
    *params, size, state = given
    rng = _seeded(np.random.RandomState, state)
    params = [x if x is None else containers.operand(x) for x in params]
    return now().call(method.law.rvs, rng, size, *params)  # type: ignore[attr-defined]


def _of_frozen(
    family: Family, params: list[Value], name: str, /, *args: Value, **named: Value
) -> Value:
    return _method(getattr(family, name), *thawed(name, params, args, named), **named)


def _freeze(family: Family, /, *args: Value, **keywords: Value) -> Value:
    if family.law is None or "seed" in keywords:
        refuse("freezes a family of SciPy's that the compiler doesn't have, or with a seed")
    params = parameters(family.law, args, keywords)
    return objects.namespace(
        **{
            name: Bound(Primitive(_of_frozen), (family, params, name))
            for name in family.law.methods
        }
    )


def _frozen_before(frozen: Any, name: str, /, *args: Value, **named: Value) -> Value:
    if frozen._family.law is None:
        refuse("draws from a family of SciPy's that the compiler doesn't have")
    return _of_frozen(frozen._family, frozen.parameters(), name, *args, **named)


def captured(function: Any) -> Value:
    """Return what is called in place of a stand-in that draws or seeds, or else None."""
    kind = type(function)
    if kind is Drawing:
        if function._inside is not None:
            return Bound(function._inside, (GENERATOR,))
        return now().call(getattr, GENERATOR, function._name)
    if kind is Seeding:
        if function.__wrapped__ is np.random.default_rng:
            return Bound(Primitive(_seeded), (np.random.PCG64,))
        is_pythons = isinstance(getattr(function.__wrapped__, "__self__", None), random.Random)
        return Bound(Primitive(_reseed), (random.Random if is_pythons else np.random.RandomState,))
    if kind in (Method, Family):
        return Bound(Primitive(_method if kind is Method else _freeze), (function,))
    if function is call_frozen or function is adapt:
        return Primitive(adapt if function is adapt else _frozen_before)
    original = original_class(function)
    return None if original is function else Bound(Primitive(_seeded), (original,))
