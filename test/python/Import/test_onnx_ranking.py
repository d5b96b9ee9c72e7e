"""TopK, by a heap or by sorting, keeps the first of equal elements first."""

import numpy as np
import pytest

from support.exports import parse


@pytest.mark.parametrize(("count", "k"), [(2, 2), (7, 7), (16, 9), (37, 10), (37, 9)])
def test_ties_and_nan(count, k, build):
    graph = parse(
        f"""(float[N, {count}] x) => (high, first, low, second) <int64[1] k = {{{k}}}> {{
            high, first = TopK(x, k)
            low, second = TopK<largest = 0>(x, k)
        }}"""
    )
    x = np.random.default_rng(0).integers(0, 6, (5, count)).astype(np.float32)
    x[1, count // 2] = np.nan
    outputs, keys = build(graph).run({"x": x}), np.nan_to_num(x, nan=99)
    for name, sign in (("first", -1), ("second", 1)):
        np.testing.assert_array_equal(outputs[name], np.argsort(sign * keys, 1, "stable")[:, :k])
