"""The boolean that has NumPy's methods and Python's arithmetic."""

import itertools
import operator

import pytest

from stochad._truth import truth

OPERATORS = [operator.add, operator.sub, operator.mul, operator.and_, operator.or_, operator.xor]


@pytest.mark.parametrize("value", [False, True])
def test_it_branches_and_counts_as_its_value(value):
    x = truth(value)
    assert (bool(x), not x, int(x), -x, "ab"[x]) == (value, not value, value, -value, "ab"[value])


@pytest.mark.parametrize("function", OPERATORS)
def test_its_operators_are_pythons(function):
    for a, b in itertools.product([False, True], repeat=2):
        for pair in (truth(a), truth(b)), (truth(a), b), (a, truth(b)):
            assert int(function(*pair)) == function(a, b)
