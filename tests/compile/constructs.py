"""Small programs, each written around one part of the language that the compiler takes."""

import bisect
import collections
import copy
import dataclasses
import enum
import functools
import heapq
import itertools
import math
import sys
import types
from typing import NamedTuple

import numpy as np
from scipy import special

import stochad.numpy as snp

CONSTRUCTS = {}
NEIGHBOURS = [[1, 2], [0], [0, 3, 4, 5], [2], [], [2, 4]]
ROWS = [np.array(row, int) for row in NEIGHBOURS]
GRAPH = {10 * i: tuple(10 * k for k in row) for i, row in enumerate(NEIGHBOURS * 2)}
CHAIN = {"sun": [0.7, 0.2, 0.1], "rain": [0.3, 0.5, 0.2], "snow": [0.2, 0.3, 0.5]}
TABLE = np.sin(np.arange(60.0)).reshape(12, 5)
LONG = [k * 0.37 % 1 for k in range(50)]


def construct(program):
    CONSTRUCTS[program.__name__] = program
    return program


# Control flow


@construct
def loops_and_their_exits(p, rng):
    total = 0
    for i in range(3, 40, 3):
        if rng.random() < p / 4:
            continue
        j = 0
        while j < i:
            j += 1 + rng.poisson(p)
            if j == 7:
                break
            if j == 23:
                return -total
        else:
            total += 100
        total += j
    else:
        total += 0.5
    return total


@construct
def ranges_that_vary(p, rng):
    a, b, step = rng.integers(-5, 5), rng.poisson(9 * p), rng.choice([-2, -1, 1, 3])
    found = [sum(range(a, b)), sum(range(b, a, -2)), sum(range(a, b, step)), len(range(b))]
    return [*found, sum(i * x for i, x in enumerate(reversed(range(a, b)), 2))]


@construct
def connectives(p, rng):
    a, b, x = rng.poisson(p), rng.poisson(1), rng.poisson(p) / 2
    lazy = (a > 0 and rng.poisson(3)) or rng.binomial(4, p)
    return [a and b, a or x, not a, lazy, 0 < a <= b < 3, a if b else -x, a != b == 1, rng.random()]


@construct
def python_arithmetic(p, rng):
    a, b, x = rng.poisson(9 * p) - 5, 1 + rng.poisson(2), rng.poisson(9) / 4 - 2
    yes, no = a > 0, b > 2
    whole = [
        a // b,
        a % b,
        a // -b,
        a % -b,
        a**2,
        b**3,
        2**b,
        b**-1,
        a << b,
        a >> 1,
        ~a,
        a & b,
        a ^ b,
    ]
    real = [
        x // 0.75,
        x % 0.75,
        x % -1,
        x**3,
        abs(x) ** 1.5,
        round(x),
        int(x),
        float(a),
        -x,
        abs(a),
    ]
    return [*whole, *real, yes + no, yes - no, -yes, yes * 2.5, yes & no, *divmod(a, b), pow(a, 2)]


@construct
def numpy_arithmetic(p, rng):
    k = rng.poisson(3 * p, 4)
    small, flags = k.astype(np.int8), k > 1
    single = (k / 3).astype(np.float32)
    with np.errstate(all="ignore"):
        edges = [k // (k - 1), k % (k - 1), np.isinf(k / (k - 1))]
    return [small * 100, flags + flags[::-1], flags[0] + flags[1], ~flags, single * 0.1, *edges]


@construct
def math_functions(p, rng):
    x = p * (1 + rng.poisson(2))
    return [
        *(math.exp(-x), math.log(x), math.log(x, 2), math.sqrt(x), math.sin(x), math.tanh(x)),
        *(math.floor(x + 0.01), math.ceil(x + 0.01), math.hypot(x, 2), math.atan2(x, -1), math.pi),
        *(
            math.erf(x),
            math.lgamma(x),
            math.log1p(x),
            math.expm1(-x),
            math.pow(x, p),
            math.isnan(x),
        ),
        *(math.fsum([x, 1]), math.prod([x, 2, x]), math.fabs(-x), min(x, math.inf)),
    ]


@construct
def extremes(p, rng):
    xs = [rng.poisson(5 * p) for _ in range(12)]
    best = max(range(12), key=lambda i: xs[i])
    odd = min((x for x in xs if x % 2 and x > 3), default=-1)
    return [min(xs), max(xs[0], 2.5, xs[1]), best, odd, min((x, -i) for i, x in enumerate(xs))[1]]


@construct
def comprehensions(p, rng):
    grid = [[rng.binomial(2, p) for _ in range(10)] for _ in range(3)]
    kept = [x * i for i, row in enumerate(grid) for x in row if x if i != 1]
    named = {name: rng.poisson(p) for name in ("a", "b")}
    stops = any(rng.random() < p / 3 for _ in range(20))
    pairs = sum(a * b for a, b in zip(grid[0], grid[2][1:], strict=False))
    every = all(x < 2 for x in grid[1][:2])
    return [len(kept), sum(kept), named["b"], stops, every, pairs, rng.random()]


@construct
def iterators(p, rng):
    k = [rng.poisson(3 * p) for _ in range(3)]
    cells = sum(i * 10 + j for i, j in itertools.product(range(k[0]), range(k[1])))
    doubled = list(map(lambda x: 2 * x, k))  # noqa: C417
    first, *rest = doubled
    return [cells, sum(filter(lambda x: x > 1, k)), first, len(rest), *sorted(k, reverse=True)]


@construct
def optional_values(p, rng):
    first = last = None
    for t in range(12):
        if rng.random() < p / 3:
            first = t if first is None else first
            last = (t, np.full(10, t))
            seen = t
    if last is None:
        return [-1, -1, first is None]
    return [first, last[1].sum() + seen, first == 3]


@construct
def handlers_and_matches(p, rng):
    try:
        k = rng.poisson(4 * p)
    except ValueError:
        k = -1
    match k:
        case 0 | 1:
            return 10
        case 2 if rng.random() < p:
            return 20
        case _:
            return k


# Functions and objects


def scaled(x, *more, by=2, **named):
    return by * (x + sum(more)) + named.get("shift", 0)


@construct
def functions_and_closures(p, rng):
    count = 0

    def tick(by=1):
        nonlocal count
        count += by
        return rng.random() < p

    def adder(k):
        return lambda x: x + k + count

    while tick():
        tick(by=2)
    half, add = functools.partial(scaled, by=0.5), adder(count)
    tick()
    act = [math.sin, math.cos, lambda x: -x][0]
    return [half(count, 1, 2, shift=3), add(1), scaled(*[count, 1], **{"by": 3}), act(count)]


class Tank:
    leak = 1

    def __init__(self, level):
        self.level, self.log = level, []

    @property
    def empty(self):
        return self.level <= 0

    @staticmethod
    def rain(p, rng):
        return rng.poisson(2 * p)

    def step(self, p, rng):
        self.level += self.rain(p, rng) - self.leak
        self.log.append(self.level)

    def __len__(self):
        return len(self.log)


class Cracked(Tank):
    def step(self, p, rng):
        super().step(p, rng)
        if self.level > 5:
            self.leak = 2


@construct
def objects(p, rng):
    tank = Cracked(3)
    while not tank.empty and len(tank) < 40:
        tank.step(p, rng)
    return [len(tank), max(tank.log), tank.leak, isinstance(tank, Tank)]


class Health(enum.Enum):
    WELL = 1
    ILL = 2
    IMMUNE = 5


@dataclasses.dataclass
class Agent:
    health: Health = Health.WELL
    wealth: float = 0
    source: "Agent | None" = None
    met: list = dataclasses.field(default_factory=list)

    def meet(self, other, p, rng):
        self.met.append(other)
        if self.health is Health.ILL and other.health == Health.WELL and rng.random() < p:
            other.health, other.source = Health.ILL, self
        self.wealth += p


@construct
def agents_that_know_each_other(p, rng):
    people = [Agent() for _ in range(15)]
    people[0].health = Health.ILL
    for _ in range(5):
        for one in people:
            if (other := people[rng.integers(15)]) is not one:
                one.meet(other, p, rng)
        people = [x for x in people if x.wealth < 99]
    depth, last = 0, people[-1]
    while last.source is not None:
        last, depth = last.source, depth + 1
    met = sum(x.health.value for one in people for x in one.met)
    return [depth, met, sum(x.wealth for x in people)]


class Point(NamedTuple):
    x: int
    y: float = 0.5


@dataclasses.dataclass(frozen=True)
class Stock:
    level: int
    history: np.ndarray


@construct
def states_made_afresh(p, rng):
    point, stock, state = Point(0), Stock(5, np.zeros(12)), {"a": 0, "b": np.ones(2)}
    for t in range(12):
        point = point._replace(x=point.x + rng.poisson(p))
        stock = dataclasses.replace(stock, level=stock.level + rng.binomial(1, p))
        stock.history[t] = stock.level
        state = {"a": state["a"] + point.x, "b": state["b"] * (1 + p * rng.binomial(1, 0.5))}
    return {"point": point, "stock": stock, "state": state}


@dataclasses.dataclass
class Region:
    size: int
    links: tuple

    def pressure(self, p):
        return p * self.size / 10


REGIONS = [Region(5 + i, tuple(range(i % 3 + 1))) for i in range(12)]


@construct
def given_objects(p, rng):
    here = REGIONS[rng.integers(12)]
    drawn = sum(rng.poisson(region.pressure(p)) for region in REGIONS)
    return [drawn, here.size, sum(REGIONS[k].size for k in here.links)]


# Tables and lists


@construct
def ragged_neighbours(p, rng):
    here, total = 0, 0
    for _ in range(20):
        for k in NEIGHBOURS[here]:
            total += k * rng.binomial(1, p)
        total += ROWS[here].sum() + len(GRAPH[10 * here]) + sum(GRAPH[10 * here + 60])
        here = rng.choice(NEIGHBOURS[here]) if NEIGHBOURS[here] else 2
    return total


@construct
def texts_as_states(p, rng):
    weather, days = "sun", {"sun": 0, "rain": 0, "snow": 0}
    for _ in range(20):
        weather = ["sun", "rain", "snow"][rng.choice(3, p=CHAIN[weather])]
        if weather in ("rain", "snow") and rng.random() < p / 2:
            weather = rng.choice(["sun", "snow"])
        days[weather] += 1
    return [*days.values(), weather < "snow", max(days, key=days.get) == "sun"]


@construct
def constant_tables(p, rng):
    i, j = rng.binomial(11, p), rng.integers(-5, 5)
    pair = [(0, 1), (1, 0), (0, -1), (-1, 0)][i % 4]
    return [TABLE[i, j], TABLE[i][j], LONG[i * j // 2], *pair, {0: 3, 1: 4}.get(j, -1), j in {1, 2}]


@construct
def histories(p, rng):
    x, path, rows, pairs = np.zeros(10), [0], [], []
    for t in range(12):
        x = x + rng.binomial(1, p, 10)
        path.append(path[-1] + rng.poisson(p))
        rows.append(x)
        pairs += [(t, x[0])]
    return path, np.array(rows), np.mean(path[-3:]), np.array(pairs), np.stack(rows, axis=1)


@construct
def one_array_listed_twice(p, rng):
    x, rows = np.zeros(3), []
    for _ in range(10):
        x += rng.binomial(1, p, 3)
        rows.append(x)
        rows.append(x.copy())
    return np.array(rows)


@construct
def list_methods(p, rng):
    items, line = [3, 1], collections.deque()
    same = items
    for _ in range(15):
        k = rng.poisson(4 * p)
        line.append(k)
        if k in items and len(items) > 1:
            items.remove(k)
        elif k % 2:
            same.insert(k - 3, k)
        else:
            items.extend([line.popleft(), k])
    items.reverse()
    last, middle = items.pop(), items.count(2)
    items.sort()
    place = bisect.bisect_right(items, 2)
    return [
        len(same),
        last,
        middle,
        place,
        sum(line),
        sum(i * x for i, x in enumerate(items[::-2])),
    ]


@construct
def list_grows_in_its_loop(p, rng):
    depths = [0]
    for depth in depths:
        if depth < 4:
            depths += [depth + 1] * rng.poisson(2 * p)
    return len(depths)


@construct
def heap_with_ties(p, rng):
    heap, total = [], 0
    for i in range(20):
        heapq.heappush(heap, (rng.poisson(3 * p), "ab"[i % 2], i))
        if i % 3 == 2:
            total = 2 * total + heapq.heappop(heap)[2]
    return total


@construct
def dicts_by_node(p, rng):
    status = {node: "well" for node in GRAPH}  # noqa: C420
    status[20] = "ill"
    for _ in range(4):
        after = dict(status)
        for node, others in GRAPH.items():
            if any(status[other] == "ill" and rng.random() < p for other in others):
                after[node] = "ill"
        status = after
    return sum(x == "ill" for x in status.values())


REACTIONS = [{"a": 1}, {"a": -1, "b": 1}, {"b": -1}]
START = types.SimpleNamespace(levels={"a": 2, "b": 0}, grid=[[0, 1], [2, 3]], trail=np.zeros(12))


@construct
def copies_of_what_is_shared(p, rng):
    own, again = copy.deepcopy(START), copy.copy(START)
    for t in range(12):
        for name, change in REACTIONS[rng.binomial(2, p)].items():
            own.levels[name] += change
        own.grid[t % 2][rng.integers(2)] += 1
        own.trail[t] = own.levels["a"]
    again.grid = own.grid[::-1]
    return own.levels, own.trail, np.array(again.grid)


@dataclasses.dataclass(order=True)
class Event:
    time: int
    kind: str = dataclasses.field(compare=False)


@construct
def endless_and_lazy_iterators(p, rng):
    u, least, events = rng.random(), sys.maxsize, []
    k = next((i for i, edge in enumerate(itertools.accumulate([p / 2, p / 3])) if u < edge), 2)
    for n in itertools.count(1):
        least = min(least, rng.poisson(9))
        heapq.heappush(events, Event(rng.poisson(9), "ab"[n % 2]))
        if rng.random() < p / 3:
            return [k, n, least, events[0].kind == "a", round(n * 0.285, 2), round(n / 8, 2)]


# Arrays


@construct
def views_and_aliases(p, rng):
    a = np.zeros((4, 6))
    row, same, kept = a[1], a, a.copy()
    for _ in range(10):
        i = rng.binomial(3, p)
        a[i, 1:] += a[i, :-1] + 1
        row *= 1.5
        a.T[::2, i : i + 1] = a[::-1][:3, 2:3]
        if rng.random() < p:
            same, kept = kept, same
        same[0, 0] += 1
    return a, kept


@construct
def double_buffers(p, rng):
    old, new, best = np.ones(20), np.zeros(20), np.zeros(20)
    for _ in range(10):
        new[:] = np.roll(old, 1) + rng.binomial(1, p, 20)
        old, new = new, old
        fresh = old * 2
        if rng.random() < p / 2:
            best = fresh
    return old, new, best


@construct
def reductions(p, rng):
    k = rng.poisson(5 * p, (4, 5))
    x = k * p
    return [
        *(k.sum(), x.sum(0), k.max(1), x.min(), k.mean(axis=-1, keepdims=True), x.var(), k.prod(0)),
        *(k.argmin(), x.argmax(0), np.cumsum(k, 1), x.cumsum(), np.cumprod(1 + x[0]), np.ptp(k)),
        *((k > 3).any(0), np.all(k), np.count_nonzero(k), np.median(k), (x + k[0]).std(ddof=1)),
        *(np.linalg.norm(x + 1), np.average(x[0], weights=1 + k[1]), np.maximum.accumulate(k[0])),
        *(special.softmax(x, axis=1), special.logsumexp(x), np.sum(k * x, axis=(0, 1))),
    ]


@construct
def elementwise_functions(p, rng):
    x = (1 + rng.poisson(3, 40)) * p
    return [
        *(
            np.exp(-x),
            np.log(x),
            np.exp(x * 90 - 600),
            np.sqrt(x),
            np.tanh(x),
            x**p,
            special.expit(x),
        ),
        *(np.where(x > 1, x, 0), np.clip(x, 0.7, 2), np.round(x, 1), np.sign(x - 1), x % 1),
        *(
            np.logaddexp(x, 1),
            np.interp(x, [0, 1, 2], [3, 5, 4]),
            special.logit(x / 99),
            abs(1 - x),
        ),
        *(np.logical_xor(x > 1, x < 2), np.maximum(x, 1), special.ndtr(x), np.arctan(x), 1 / x),
    ]


@construct
def rearranging(p, rng):
    k = rng.poisson(5 * p, (3, 4))
    shift = rng.integers(-5, 5)
    return [
        *(k.reshape(2, -1), k.T.ravel(), np.roll(k, shift), np.roll(k, (1, shift), (0, 1))),
        *(np.pad(k, 1), np.pad(k, ((0, 1), (2, 0)), "wrap"), np.flip(k, 1), np.diff(k), k[:, None]),
        *(
            np.concatenate([k, k * p], 1),
            np.vstack([k, k[0]]),
            np.hstack([k[0], 3]),
            np.tile(k[0], 2),
        ),
        *(np.append(k, p), np.column_stack([k[0], k[1]]), np.outer(k[0], k[1]), np.sort(k.ravel())),
        *(np.take(k, [0, 2], axis=1), np.repeat(k[0], 2), np.linspace(0, p, 4), np.delete(k[0], 1)),
    ]


@construct
def matrix_products(p, rng):
    a, v = rng.poisson(p, (3, 12)) * p, rng.binomial(1, p, 12)
    return a @ TABLE, a @ v, v @ TABLE, np.dot(v, v), a[:2, :2].dot(a[:2, 2]), TABLE.T @ v


@construct
def fancy_indices(p, rng):
    k, i = rng.poisson(9 * p, (3, 4, 5)), rng.integers(-3, 3, 10)
    found = [
        k[i],
        k[:, i, 1],
        k[i, :, i],
        k[..., i],
        k[1, i],
        k[i[:, None], i[:2]],
        TABLE[i, i[::-1]],
    ]
    k[i, i] = 7
    k[:, 1, i] += 1
    k[k > 6] = 0
    k[[0, 2], 1] = k[[2, 0], 1]
    counts = np.zeros(3)
    np.add.at(counts, i, p)
    return [*found, k, counts, np.bincount(i + 3, minlength=6), np.isin(i, [0, 2])]


@construct
def random_lengths(p, rng):
    k = rng.poisson(3 * p, 30)
    big, places = k[k > 2], np.flatnonzero(k == 0)
    more = rng.binomial(2, p, size=len(big))
    k[places] = rng.poisson(p, places.size)
    k[k > 2] -= 1
    rows, columns = np.nonzero(k.reshape(5, 6))
    head = k[: rng.poisson(20)][-4:]
    joined = np.concatenate([big, more, np.arange(k[0]), np.ones(k[1], int)])
    distinct = np.unique(k)
    return [k, (big * more).sum(), rows @ columns, head.sum(), joined.cumsum().sum(), len(distinct)]


@construct
def an_array_that_grows(p, rng):
    ages = np.zeros(3)
    for _ in range(10):
        ages = ages[rng.random(len(ages)) < 0.8] + 1
        ages = np.append(ages, np.zeros(rng.poisson(2 * p)))
    return [len(ages), ages.sum()]


@construct
def searching(p, rng):
    edges, x = np.cumsum(rng.poisson(2 * p, 12)), rng.integers(0, 12, 5)
    return [
        *(np.searchsorted(edges, x), np.searchsorted(edges, x[0], side="right")),
        *(
            edges[:4].searchsorted(x, "right"),
            np.digitize(x, [2, 5]),
            np.argsort(x + np.arange(5) / 9),
        ),
    ]


@construct
def our_namespace(p, rng):
    history = snp.zeros(12)
    for t in range(1, 12):
        history[t] = p * history[t - 1] + snp.sum([rng.poisson(p), 1])
    return snp.array([history.mean(), snp.exp(-p)]), np.zeros(3, like=history) + p


@construct
def an_array_changes_type(p, rng):
    x, y = np.zeros(12, int), np.array([1, 2])
    for _ in range(3):
        x, y = x + p * rng.poisson(1, 12), y / 2
    return x, y


@construct
def a_number_becomes_an_array(p, rng):
    total = other = 0
    for _ in range(70):
        for _ in range(2):
            total += rng.poisson(p, 10)
    t = 0
    while t < 3:
        other, t = other + total * p, t + rng.poisson(1)
    total[rng.integers(0, 10, 12)] += 1
    return total, other


@construct
def names_that_must_be_constant(p, rng):
    parts, total = [np.ones(2), 1.5, (1, 2), np.eye(3)], 0
    for i in range(4):
        total += np.sum(parts[i]) * rng.poisson(p)
    return total


# Draws


@construct
def counts(p, rng):
    return [
        *(rng.bernoulli(p), rng.binomial(1, p, 3), rng.binomial(12, p), rng.binomial(10**6, p)),
        *(rng.binomial([0, 1, 5], 1 - p / 9), rng.poisson(p * 500), rng.poisson([0, p, 30 * p])),
        *(rng.geometric(p / 9, 2), rng.negative_binomial(3 * p, p), rng.hypergeometric(30, 70, 20)),
        *(rng.hypergeometric(3, 0, 2), rng.integers(5), rng.integers(2, 4, 3, endpoint=True)),
        *(rng.randint(3, 9), rng.multinomial(20, [p / 2, 0.1, 0.9 - p / 2]), rng.integers(2**40)),
        rng.multinomial([3, 8], [p, 1 - p], (2, 2)),
        rng.multinomial(9, np.array([p / 2, 0, 0.2, 0])),
        rng.multinomial(40, np.full(12, 1 / 12)),
    ]


@construct
def choices(p, rng):
    weights, cards, row = np.arange(1, 21) ** p, [5, 6, 7, 8], np.arange(40)
    weights /= weights.sum()
    rng.shuffle(cards)
    rng.shuffle(row)
    return [
        *(rng.categorical(np.exp(p * TABLE)), rng.categorical(np.exp(p * TABLE.T), (2, 5))),
        *(rng.choice(4), rng.choice(3, p=[p / 2, 0, 1 - p / 2]), rng.choice(20, 12, p=weights)),
        *(rng.choice(LONG), rng.choice(TABLE), rng.choice(row, (2, 2)), rng.choice(10, 3, False)),
        *(rng.choice(300, 40, replace=False), rng.choice(20, 3, replace=False, p=weights)),
        *(rng.permutation(5), rng.permutation(TABLE), rng.categorical([p, 1, 2], 2), cards, row),
    ]


@construct
def continuous(p, rng):
    return [
        *(
            rng.random(),
            rng.random((2, 9)),
            rng.uniform(-p, 2),
            rng.normal(p, p),
            rng.normal(size=20),
        ),
        *(rng.standard_normal(), rng.exponential(p, 20), rng.standard_exponential(), rng.rand(2)),
        *(
            rng.lognormal(p, 0.5),
            rng.gamma(3 * p, p),
            rng.standard_gamma(p),
            rng.beta(p, 2),
            rng.randn(),
        ),
        *(
            rng.logistic(p),
            rng.gumbel(0, p),
            rng.laplace(p, p),
            rng.weibull(3 * p),
            rng.pareto(9 * p),
        ),
        *(
            rng.power(p),
            rng.rayleigh(p),
            rng.chisquare(5 * p),
            rng.standard_t(9 * p),
            rng.standard_cauchy(),
        ),
        *(rng.triangular(0, p, 2), rng.dirichlet([p, 1, 2]), rng.dirichlet([p, 1], 2)),
        rng.multivariate_normal([0, p], np.eye(2), 3),
        rng.multivariate_normal([p, 0], [[2, 0.5], [0.5, 1]]),
    ]


# Thresholds on noise


@construct
def uniforms_kept_in_an_array(p, rng):
    u, total = rng.random((3, 10)), 0
    doubled = 2 * u + p
    for i in range(10):
        total += (u[0, i] < p) + (doubled[0, i] > 1) + (u[1, i // 2] < p * i / 9)
    return [total, np.sum((u[2] > p / 3) & (u[2] < p))]


@construct
def roulette_by_subtraction(p, rng):
    weights, total = np.arange(1, 13) ** p, 0
    for _ in range(3):
        left, k = rng.random() * weights.sum() - weights[0], 0
        while left > 0 and k < 11:
            k += 1
            left -= weights[k]
        total += k
    return total


@construct
def resampling_at_even_steps(p, rng):
    weights = np.exp(p * np.sin(np.arange(20)))
    places = (rng.random() + np.arange(20)) / 20
    return np.searchsorted(np.cumsum(weights / weights.sum()), places).sum()


@construct
def noise_drawn_beforehand(p, rng):
    kicks, waits, x, t = rng.normal(0, 0.5, 20), rng.exponential(size=20), 0.0, 0.0
    for i in range(20):
        x, t = x + p * (0.2 + kicks[i]), t + waits[i] / p
        if x > 1 or t > 9:
            break
    return i


@construct
def scaled_and_transformed_noise(p, rng):
    waits = [p * rng.gamma(2), rng.weibull(2 * p), -math.log(1 - rng.random()) / p, rng.rayleigh(p)]
    others = [rng.beta(p, 2), rng.lognormal(p, p), rng.pareto(5 * p), rng.power(p), rng.laplace(p)]
    return [x > 0.7 for x in (*waits, *others, rng.chisquare(3 * p))]
