import numpy as np
import pytest

from recokit.network.search import ExactRetriever, ExactSearch, Narrowed


@pytest.mark.parametrize("is_masked", [False, True])
def test_a_narrowed_index_finds_what_one_of_the_kept_items_would(is_masked):
    rng = np.random.default_rng(0)
    vectors, queries = rng.standard_normal((300, 8), np.float32), rng.standard_normal((20, 8), np.float32)
    kept, whole = rng.random(len(vectors)) < 0.8, ExactRetriever()
    allowed = rng.random(kept.sum()) < 0.5 if is_masked else None
    whole.index(vectors, queries, 10)
    found = Narrowed(whole, kept).search(queries, 10, allowed)
    np.testing.assert_array_equal(found, ExactSearch(vectors[kept])(queries, 10, allowed))
