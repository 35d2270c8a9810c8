"""The comparison that most tests rely on must see a small fault beside a large value."""

import numpy as np
import pytest
from command import assert_matches

TABLE = np.float32([[350_000, 0.01, 21], [-340_000, 0.02, 0]])


@pytest.mark.parametrize("want", [TABLE, TABLE.T, TABLE[0], TABLE.reshape(1, 2, 3, 1), TABLE[0, 1]])
@pytest.mark.parametrize("fault", [0.0101, 0, np.nan, np.inf])
def test_a_small_column_is_judged_on_its_own_scale(want, fault):
    assert_matches([want * np.float32(1.00005)], [want])
    with pytest.raises(AssertionError):
        assert_matches([np.where(want == TABLE[0, 1], np.float32(fault), want)], [want])


def test_a_sum_that_cancels_is_judged_by_its_neighbours():
    assert_matches([np.where(TABLE == 0, np.float32(1e-3), TABLE)], [TABLE])


def test_what_is_not_finite_must_be_the_same():
    want = np.float32([np.nan, np.inf, -np.inf, 1])
    assert_matches([want], [want])
    for index in range(3):
        with pytest.raises(AssertionError):
            assert_matches([np.where(np.arange(4) == index, want[index - 1], want)], [want])
