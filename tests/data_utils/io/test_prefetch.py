import itertools

import pytest

from precnet_keras.data_utils.io.prefetch import prefetched


def test_items_keep_their_order_and_an_error_comes_in_its_turn():
    assert list(prefetched(range(50), 8)) == list(range(50))
    items = prefetched((1 / number for number in (1, 2, 0, 4)), 8)
    assert [next(items), next(items)] == [1, 0.5]
    with pytest.raises(ZeroDivisionError):
        next(items)


def test_it_reads_only_a_little_ahead():
    numbers = itertools.count()
    items = prefetched(numbers, 4)
    next(items)
    items.close()
    assert next(numbers) <= 5
