import pytest

import stochad as sa
from tests.compile.test_fallbacks import estimate, heads, marked_line, with_a_set


def coins(p, rng):
    return rng.binomial(1, p, 10).sum() ** 2


@pytest.mark.parametrize("program", [heads, with_a_set, coins])
@pytest.mark.parametrize(
    "options", [{"samples": 100}, {"samples": 2000}, {"samples": 2000, "method": "difference"}]
)
def test_it_says_what_an_estimate_does(program, options):
    report, e = sa.explain(program, 0.5, **options), estimate(program, **options)
    assert (report.engine, report.method, report.mode) == (e.engine, e.method, e.mode)
    assert (report.source is not None) == (e.engine == "compiled")
    assert f"engine: {e.engine}" in str(report) and f"method: {e.method}" in str(report)


def test_it_lists_the_draws_and_gives_the_source():
    report = sa.explain(heads, 0.5, compile=True)
    ((line, method, calls),) = report.sites
    assert (method, calls) == ("random", 100) and line.endswith(
        f":{heads.__code__.co_firstlineno + 3}"
    )
    assert "int sample(" in report.source and not report.obstacles and line in str(report)


@pytest.mark.parametrize("option", ["auto", True])
def test_it_names_each_obstacle_and_its_line(option):
    refusal, unbatched = sa.explain(with_a_set, 0.5, samples=10, compile=option).obstacles
    assert marked_line(with_a_set) in refusal and "np.where" in unbatched


def test_it_says_why_a_program_is_not_compiled():
    assert "compile=True" in sa.explain(heads, 0.5, samples=100).reason
    assert "options" in sa.explain(heads, 0.5, compile=False).reason


def test_it_reports_a_bias_without_warning():
    (note, *_) = sa.explain(lambda p, rng: ((u := rng.random()) < p) * u, 0.5).obstacles[::-1]
    assert "biased" in note


def test_an_unknown_option():
    with pytest.raises(sa.InvalidTypeError, match="sample"):
        sa.explain(heads, 0.5, sample=3)
