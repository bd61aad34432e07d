"""SR-GNN's graph is the paper's, for every prefix of a session."""

from itertools import pairwise, product

import numpy as np
import pytest

from recokit.plugins.encoders.layers.sr_gnn import neighbours


@pytest.mark.parametrize("session", [[1, 2, 3, 2, 4], [1, 2, 1, 2, 2, 3, 1], [5]])
def test_each_item_hears_equally_from_its_distinct_neighbours_so_far(session):
    incoming, outgoing = (each.numpy()[0] for each in neighbours(np.array([[*session, -1, -1]], np.int32)))
    for last, click in product(range(len(session)), repeat=2):
        edges, item = set(pairwise(session[: last + 1])), session[click]
        for shares, expected in (
            (incoming[last, click], [edge for edge in edges if edge[1] == item]),
            (outgoing[last, click], [edge for edge in edges if edge[0] == item]),
        ):
            found = {(session[edge - 1], session[edge]): shares[edge] for edge in np.flatnonzero(shares)}
            assert found == pytest.approx({edge: 1 / len(expected) for edge in expected})
