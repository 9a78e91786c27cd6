"""What can't be compiled, or can't go on compiled, goes to the interpreter and says why."""

import importlib.util
import inspect
import linecache
import math
import random
import re

import numpy as np
import pytest

import stochad as sa
from stochad._compile.capture import boxes
from stochad._estimate.driver.compiler import Compiler
from tests.exact import assert_unbiased

LOG, TOTALS, CACHE = [], np.zeros(2), {}


class Model:
    steps = 0


MODEL = Model()


def heads(p, rng):
    count = 0
    for _ in range(100):
        if rng.random() < p:
            count += 1
    return count


def tosses(p, rng):
    yield rng.random() < p


def with_a_generator(p, rng):
    return heads(p, rng) + 0 * sum(tosses(p, rng))  # here


def with_an_unknown_call(p, rng):
    count = heads(p, rng)
    return np.gcd(count, 0)  # here


def with_a_set(p, rng):
    return max({heads(p, rng), -1})  # here


def with_a_print(p, rng):
    print(end="")  # here
    return heads(p, rng)


def with_a_shared_list(p, rng):
    LOG.append(0)  # here
    return heads(p, rng) + LOG.pop()


def with_a_shared_array(p, rng):
    view = TOTALS[1:]
    view[0] = heads(p, rng)  # here
    return TOTALS[1]


def with_a_shared_array_on_one_path(p, rng):
    count = heads(p, rng)
    totals = TOTALS if count == 50 else np.zeros(2)
    totals[0] = count  # here
    return totals[0]


def with_a_shared_object(p, rng):
    MODEL.steps = heads(p, rng)  # here
    return MODEL.steps


def with_a_shared_dict(p, rng):
    CACHE["last"] = heads(p, rng)  # here
    return CACHE["last"]


def with_a_function_that_writes(p, rng):
    np.copyto(TOTALS, 0)  # here
    return heads(p, rng)


def with_a_foreign_draw(p, rng):
    return heads(p, rng) + 0 * random.Random(1).random()  # here


def recursive(p, rng):
    return heads(p, rng) if rng.random() < 0.9 else recursive(p, rng)  # here


def with_unlike_values(p, rng):
    count = heads(p, rng)
    either = np.array([count]) if count % 2 else count  # here
    return np.sum(either)


REFUSED = {
    with_a_generator: "generator function",
    with_an_unknown_call: "gcd",
    with_a_set: "set",
    with_a_print: "print",
    with_a_shared_list: "share",
    with_a_shared_array: "share",
    with_a_shared_array_on_one_path: "share",
    with_a_shared_object: "share",
    with_a_shared_dict: "share",
    with_a_function_that_writes: "changes an array",
    with_a_foreign_draw: "Random",
    recursive: "recursive",
    with_unlike_values: "unlike",
}


def marked_line(function):
    lines, first = inspect.getsourcelines(function)
    return f"{__file__}:{first + next(i for i, x in enumerate(lines) if '# here' in x)} "


def estimate(program, p=0.5, samples=2000, **options):
    return sa.derivative_estimate(program, p, samples=samples, rng=0, **options)


@pytest.mark.parametrize("program", REFUSED)
def test_what_cant_be_compiled_is_interpreted_with_a_note(program):
    e = estimate(program)
    assert e.engine == "single" and e.stderr < 5
    assert_unbiased(e, 100)
    assert marked_line(program) in e.notes[0] and REFUSED[program] in e.notes[0]
    with pytest.raises(sa.UnsupportedOperationError, match=re.escape(marked_line(program))):
        estimate(program, compile=True)


def test_little_work_is_not_compiled_and_gets_no_note():
    assert estimate(heads, samples=300).engine == "single"
    assert not any("compiled" in note for note in estimate(with_a_set, samples=300).notes)
    assert estimate(heads).engine == "compiled"


@pytest.mark.parametrize("option", [{"compile": False}, {"vectorize": False}, {"mode": "reverse"}])
def test_options_for_the_interpreter_are_kept_to(option, monkeypatch):
    monkeypatch.delattr(Compiler, "program")
    assert estimate(heads, **option).engine == "single"


def test_a_tolerance_is_compiled_for_if_it_takes_many_samples():
    def program(p, rng):
        return rng.poisson(p) % 3 if rng.random() < p else 0

    engines = [estimate(program, samples=10**8, rtol=rtol).engine for rtol in (0.1, 0.002)]
    assert engines == ["single", "compiled"]


def test_a_flaw_in_the_compiler_stops_no_estimate(monkeypatch):
    monkeypatch.setattr(Compiler, "_estimating", lambda *_: 1 / 0)
    assert "ZeroDivisionError" in estimate(heads).notes[0]


def test_batches_are_kept_where_they_are_sooner():
    weights = np.sin(np.arange(3000))
    e = estimate(lambda p, rng: np.mean(rng.binomial(1, p, 3000) * weights + 1) ** 2, samples=4000)
    assert (e.engine, e.method, e.notes) == ("batched", "triple", ())


@pytest.mark.parametrize("options", [{"compile": "yes"}, {"compile": True, "method": "smoothed"}])
def test_bad_options(options):
    with pytest.raises(sa.InvalidValueError, match="compile"):
        estimate(heads, **options)


def defined(text, file):
    exec(compile(text, file, "exec"), names := {"heads": heads, "np": np})
    return names["program"]


def test_a_function_without_source():
    e = estimate(defined("def program(p, rng):\n    return heads(p, rng)", "<nowhere>"))
    assert e.engine == "single" and "<nowhere>:1 " in e.notes[0] and "source" in e.notes[0]


def test_a_function_from_a_notebook(monkeypatch):
    cell = "import numpy as np\nprogram = [lambda p, r: 0, lambda p, r: np.sum(heads(p, r))][1]\n"
    monkeypatch.setitem(linecache.cache, "<cell 7>", (0, None, cell.splitlines(True), "<cell 7>"))
    program = defined("\n" + cell.splitlines()[1], "<cell 7>")  # Each statement is compiled alone.
    assert_unbiased(e := estimate(program), 100)
    assert e.engine == "compiled"


def test_a_file_that_changed_after_its_import(tmp_path):
    (path := tmp_path / "model.py").write_text(
        "def program(p, rng):\n    return 2 + rng.poisson(p)"
    )
    spec = importlib.util.spec_from_file_location("model", path)
    spec.loader.exec_module(module := importlib.util.module_from_spec(spec))
    path.write_text(path.read_text().replace("+", "*"))
    with pytest.raises(sa.UnsupportedOperationError, match="differs from its source"):
        estimate(module.program, compile=True)


def test_globals_never_go_stale():
    settings = {"gain": 1.5}

    def program(p, rng):
        return settings["gain"] * p + 0 * rng.poisson(p)

    assert estimate(program, compile=True).value == 0.75
    settings["gain"] = 3.5
    assert estimate(program, compile=True).value == 1.75


def test_plain_runs_referee_the_compiler(monkeypatch):
    monkeypatch.setattr(boxes, "is_box", lambda x: False)  # a flaw in the compiler

    def program(p, rng):
        first = second = np.array(p)
        first += 1
        return second + rng.poisson(p)

    with pytest.raises(sa.DerivativeLostError):  # The interpreter can't make that array either.
        estimate(program, compile=True)


# Faults


def rarely(action):
    return lambda p, rng: action(rng.poisson(p), rng) if rng.random() < 1e-4 else 0


def own_error(k, rng):
    raise LookupError(f"k is {k}")


def unset(k, rng):
    if k < 0:
        x = 1
    return x


def emptied(k, rng):
    items = [1] * k
    while True:
        items.pop()


@pytest.mark.parametrize(
    ("action", "error"),
    [
        (lambda k, rng: [1, 2][k + 2], IndexError),
        (lambda k, rng: np.ones(50)[-51 - k], IndexError),
        (lambda k, rng: np.ones(50)[np.arange(40) * (k + 10**9)].sum(), IndexError),
        (lambda k, rng: np.ones((0, 9))[np.zeros(20 + k, int), 8].sum(), IndexError),
        (lambda k, rng: {0: 1}[k + 1], KeyError),
        (lambda k, rng: (np.ones(k + 2) + np.ones(k + 3)).sum(), ValueError),
        (lambda k, rng: np.zeros(-1 - k).sum(), ValueError),
        (lambda k, rng: np.ones(k)[:0].max(), ValueError),
        (lambda k, rng: math.log(-k), ValueError),
        (lambda k, rng: int(k * math.nan), ValueError),
        (lambda k, rng: rng.poisson(-1 - k), sa.InvalidValueError),
        (lambda k, rng: rng.binomial(1, np.full(99, 1.5 + k)).sum(), sa.InvalidValueError),
        (lambda k, rng: rng.choice(2, p=[-1 - k, 1]), sa.InvalidValueError),
        (own_error, LookupError),
        (unset, UnboundLocalError),
        (emptied, IndexError),
        (lambda k, rng: 1 / (k - k), ZeroDivisionError),
        (lambda k, rng: 1 % (k - k), ZeroDivisionError),
        (lambda k, rng: math.exp(1000 + k), OverflowError),
    ],
)
def test_a_rare_fault_gives_pythons_own_error(action, error):
    with pytest.raises(error):
        estimate(rarely(action), samples=10**7, compile=True, method="difference", step=0.1)


def test_a_fault_in_the_score_function_gives_pythons_own_error():
    with pytest.raises(LookupError, match="k is"):
        estimate(rarely(own_error), samples=10**7, compile=True)


def test_an_overflow_gives_pythons_own_result():
    def program(p, rng):
        x = 1 + rng.bernoulli(p)
        for _ in range(70):
            x *= 2  # here
        return x // 2**35 // 2**34

    e = estimate(program, compile=True, method="score")
    assert e.engine != "compiled" and e.value == pytest.approx(3, abs=0.1)
    assert marked_line(program) in e.notes[0] and "too large" in e.notes[0]
    assert_unbiased(e, 2)


@pytest.mark.parametrize("method", ["auto", "score", "triple"])
def test_a_late_fault_discards_all_the_compiled_samples(method):
    def program(p, rng):
        try:
            return [0, 1, 4, 9, 16][rng.poisson(p)]
        except IndexError:
            return 25

    e = estimate(program, 0.6, 8000, compile=True, method=method)
    assert e.engine == "single" and e.samples == 8000 and "took over" in e.notes[0]
    assert_unbiased(
        e, sum((2 * k + 1) * math.exp(-0.6) * 0.6**k / math.factorial(k) for k in range(5))
    )


def test_the_edge_of_a_domain_is_left_to_the_interpreter():
    e = estimate(lambda p, rng: rng.bernoulli(p), 0.0, compile=True)
    assert e.derivative == 1 and "edge" in e.notes[0]


def test_noise_that_is_used_twice_stays_loud():
    def program(p, rng):
        kicks = rng.normal(size=20)
        return sum(p * kicks[i // 2] > 1 for i in range(20)) + (kicks[0] > 0)

    def again(p, rng):
        u = rng.random()
        return heads(p, rng) + (u < p) * u

    with pytest.warns(sa.BiasWarning):
        assert estimate(again).engine == "single"
    assert_unbiased(
        estimate(program, 1.0, 20_000, compile=True), 20 * math.exp(-0.5) / math.tau**0.5
    )
