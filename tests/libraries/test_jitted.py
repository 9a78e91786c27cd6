import numpy as np
import pytest

import stochad as sa
from tests.exact import assert_unbiased
from tests.libraries import jitted_models as models

pytest.importorskip("numba")


def test_numba_compiles_in_an_adapted_module():
    with sa.adapt(models):
        assert models.fresh()(2) == 4 + np.pi
        assert sa.grad(lambda p: p * models.fresh()(3))(1.0) == 9 + np.pi
        assert models.seeded() == models.seeded()
        assert models.seeded.signatures == [()]


@pytest.mark.parametrize("compile", [False, True])
def test_traced_values_and_draws_go_through_the_python(compile):
    with sa.adapt(models):
        estimate = sa.derivative_estimate(models.program, 4.0, rng=0, compile=compile)
    assert_unbiased(estimate, 0.5)
    assert estimate.stderr < 0.03


def test_without_adapt_the_error_names_the_function():
    with pytest.raises(
        sa.DerivativeLostError, match=r"test_jitted.py:\d+: `models.helper`.*Numba.*adapt"
    ):
        sa.derivative_estimate(lambda p, rng: models.helper(p), 4.0)
