import numpy as np
import pytest

import stochad as sa
from tests.bridges.test_both import square

torch = pytest.importorskip("torch")
expectation = sa.torch.expectation


def test_doubles_stay_doubles_and_the_callers_tensor_is_safe():
    def program(p, rng):
        p *= 2
        return rng.normal(p)

    p = torch.ones(2, dtype=torch.float64, requires_grad=True)
    (mean := expectation(program, p, rng=0)).sum().backward()
    assert (mean.dtype, p.tolist(), p.grad.tolist()) == (torch.float64, [1, 1], [2, 2])


def test_seeds():
    def drawn(rng=None):
        return expectation(square, torch.tensor(2.0), rng=rng).item()

    torch.manual_seed(0)
    first, second = drawn(), drawn()
    torch.manual_seed(0)
    assert drawn() == first != second
    own = torch.Generator().manual_seed(0)
    assert [drawn(own), drawn(own)] == [first, second]
    assert drawn(1) == drawn(1) != drawn(np.random.default_rng(1))


def test_a_second_derivative_raises_even_beside_another_term():
    p = torch.tensor(2.0, requires_grad=True)
    (first,) = torch.autograd.grad(expectation(square, p, rng=0) + p**3, p, create_graph=True)
    assert first.item() == pytest.approx(17, rel=0.02)
    with pytest.raises(sa.UnsupportedOperationError, match="differentiated again"):
        first.backward()


def test_functional_transforms():
    def mean(p):
        return expectation(square, p, rng=0)

    p = torch.tensor([1.0, 2.0])
    jacobian = torch.autograd.functional.jacobian(mean, p)
    assert jacobian.numpy() == pytest.approx(np.diag([3, 5]), abs=0.25)
    assert torch.func.grad(mean)(p[1]).item() == pytest.approx(5, rel=0.05)
    with pytest.raises(sa.UnsupportedOperationError, match="batch=True"):
        torch.vmap(mean)(p)


def test_a_tensor_in_a_closure_does_not_lose_its_gradient_unnoticed():
    weight = torch.tensor(2.0, requires_grad=True)

    def mean():
        return expectation(lambda p, rng: rng.poisson(p * np.asarray(weight)), 1.0, rng=0)

    with pytest.raises(RuntimeError, match="requires grad"):
        mean()
    with torch.no_grad():
        assert mean().item() == pytest.approx(2, rel=0.1)


def test_the_example_learns_the_rates(tmp_path):
    from examples import torch_rates

    assert torch_rates.main(tmp_path / "training.png", steps=40) < 0.15
    assert (tmp_path / "training.png").read_bytes().startswith(b"\x89PNG")
