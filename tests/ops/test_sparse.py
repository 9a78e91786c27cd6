import subprocess
import sys

import numpy as np
import pytest
from scipy import sparse

import stochad as sa
from stochad._ops.sparse import sparse_matmul
from tests.ops.checks import assert_same, run_traced

DENSE = np.array([[1, 2, 0, 1], [0, 0, 0, 0], [0, 1, 0, 1]])
KINDS = [sparse.csr_array, sparse.csr_matrix, sparse.csc_array, sparse.coo_array, sparse.dok_array]
DTYPES = [bool, np.int8, np.uint8, np.int64, np.float32, np.float64]


def traced_product(matrix, x):
    return run_traced(lambda x: sparse_matmul(matrix, x), [x])[0]


@pytest.mark.parametrize("mode", ["forward", "reverse"])
@pytest.mark.parametrize("kind", KINDS)
def test_either_side(kind, mode):
    matrix = kind(DENSE)
    assert_same(sa.jacobian(lambda x: sparse_matmul(matrix, x), mode=mode)(np.ones(4)), 1.0 * DENSE)
    assert_same(sa.jacobian(lambda x: x @ matrix, mode=mode)(np.ones(3)), 1.0 * DENSE.T)


@pytest.mark.parametrize("kind", KINDS[:2])
def test_scipys_own_product_does_not_drop_the_derivative(kind):
    for product in (kind(DENSE).__matmul__, kind(DENSE).dot):
        with pytest.raises(sa.DerivativeLostError):
            sa.jacobian(product)(np.ones(4))


@pytest.mark.parametrize("left", DTYPES)
@pytest.mark.parametrize("right", DTYPES)
def test_dtype_is_scipys(left, right):
    matrix, x = sparse.csr_array(DENSE.astype(left)), np.array([100, 100, 0, 3], right)
    assert_same(traced_product(matrix, x), matrix @ x)


@pytest.mark.parametrize("dense", [DENSE, 0 * DENSE, DENSE[:0]])
def test_stacks_and_empty_matrices(dense):
    x = np.arange(16.0).reshape(2, 4, 2)
    assert_same(traced_product(sparse.csr_array(dense), x), dense @ x)


def test_an_infinity_reaches_its_neighbours_alone():
    matrix, x = sparse.csr_array(DENSE), np.array([np.inf, 1, np.nan, 1])
    assert_same(traced_product(matrix, x), matrix @ x)


def test_a_changed_matrix_is_noticed():
    matrix, x = sparse.csr_array(DENSE), np.arange(4.0)
    traced_product(matrix, x)
    for part in (matrix.data, matrix.indices):
        part[1] = 3
        assert_same(traced_product(matrix, x), matrix @ x)


def test_a_hub_does_not_widen_the_other_rows():
    n = 500
    matrix = sparse.eye_array(n, format="lil")
    matrix[0] = 1
    calls = run_traced(lambda x: sparse_matmul(matrix, x), [np.ones(n)])[1]
    assert max(np.size(out) for *_, out in calls) <= 2 * matrix.nnz


def test_rows_keep_their_own_jumps():
    pairs = sparse.kron(sparse.eye_array(20), np.ones((1, 2)), format="csr")

    def program(p, rng):
        return (sparse_matmul(pairs, rng.binomial(1, p, 40)) > 0).sum()

    estimate = sa.derivative_estimate(program, 0.3, samples=300, rng=0)
    assert abs(estimate.derivative - 28) < 4.5 * estimate.stderr < 4


def test_bad_operands():
    with pytest.raises(sa.InvalidTypeError, match="one sparse"):
        sparse_matmul(DENSE, np.ones(4))
    with pytest.raises(sa.InvalidValueError, match="must match"):
        sparse_matmul(sparse.csr_array(DENSE), np.ones(3))


def test_importing_stochad_leaves_the_slow_modules_out():
    check = (
        "import sys, scipy.linalg, scipy.special; before = set(sys.modules); import stochad; "
        "assert not {'scipy.sparse', 'scipy.stats'} & (set(sys.modules) - before)"
    )
    subprocess.run([sys.executable, "-c", check], check=True)
