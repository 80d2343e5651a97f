import numpy as np
import pandas as pd
import pytest
from scipy.sparse.csgraph import connected_components
from scipy.spatial.distance import cdist

from bayesbic import InputError, graphs

SQUARE = np.argwhere(np.ones((9, 12))).astype(float)
CHEQUERED = np.array([(2 * j + i % 2, i) for i in range(10) for j in range(9)], float)
HEXAGONAL = CHEQUERED * [0.5, np.sqrt(3) / 2]


def joined(points, **options):
    return graphs.from_positions(points, **options).to_sparse().toarray() > 0


def touching(points):
    return np.isclose(cdist(points, points), 1)


@pytest.mark.parametrize("lattice", [SQUARE, HEXAGONAL], ids=["square", "hexagonal"])
@pytest.mark.parametrize("unit", [1e-6, 1, 137.5])
@pytest.mark.parametrize("angle", [0, 0.01, 0.4, np.pi / 2])
def test_a_lattice_is_found_in_any_unit_turned_shaken_and_with_holes(lattice, unit, angle):
    rng = np.random.default_rng(0)
    points = rng.permutation(lattice)[: int(0.85 * len(lattice))]
    turn = np.array([[np.cos(angle), np.sin(angle)], [-np.sin(angle), np.cos(angle)]])
    seen = unit * (rng.normal(points, 0.02) @ turn + 500)
    np.testing.assert_array_equal(joined(seen), touching(points))


def test_a_square_lattice_turned_by_45_degrees_keeps_four_neighbours():
    np.testing.assert_array_equal(joined(SQUARE @ [[0.7, 0.7], [-0.7, 0.7]]), touching(SQUARE))


def test_rectangular_cells_and_array_indices_have_their_whole_ring():
    np.testing.assert_array_equal(joined(SQUARE * [1, 3]), touching(SQUARE))
    named = pd.DataFrame(CHEQUERED[:, ::-1], columns=["array_row", "array_col"])
    np.testing.assert_array_equal(joined(named), touching(HEXAGONAL))


def test_lines_and_volumes():
    line, volume = np.arange(8.0)[:, None], np.argwhere(np.ones((3, 4, 5)))
    np.testing.assert_array_equal(joined(line), touching(line))
    np.testing.assert_array_equal(joined(volume * [5, 1, 1]), touching(volume))


def test_scattered_cells_are_connected_but_a_stray_one_is_alone():
    rng = np.random.default_rng(0)
    points = np.vstack([rng.random((300, 2)), 3 * rng.random((200, 2)) + [1, 0], [[40, 40]]])
    graph = graphs.from_positions(points)
    assert graph.degrees[-1] == 0
    assert 6 <= graph.degrees.mean() <= 8
    assert connected_components(graph.to_sparse())[0] == 2
    np.testing.assert_array_equal(joined(points), joined(points * 1e4))


def test_a_radius_or_a_number_of_neighbours_can_be_given():
    points = np.random.default_rng(1).random((60, 2))
    distances = cdist(points, points) + np.diag(np.full(60, np.inf))
    np.testing.assert_array_equal(joined(points, radius=0.2), distances <= 0.2)
    nearest = distances <= np.sort(distances)[:, [2]]
    np.testing.assert_array_equal(joined(points, neighbours=3), nearest | nearest.T)


def test_slides_share_no_edge_and_are_laid_side_by_side():
    order = np.random.default_rng(2).permutation(len(SQUARE) + len(HEXAGONAL))
    points = np.vstack([SQUARE, HEXAGONAL])[order]
    first = order < len(SQUARE)
    graph = graphs.from_positions(points, slides=np.where(first, "a", "b"))
    expected = touching(points) & (first[:, None] == first)
    np.testing.assert_array_equal(graph.to_sparse().toarray(), expected)
    left, right = sorted((graph.positions[s, 0] for s in (first, ~first)), key=min)
    assert left.max() < right.min()


def test_stacked_images_share_no_edge():
    small, large = graphs.grid((2, 2)), graphs.grid((3, 3), 8)
    both = graphs.stack([small, large])
    matrix = both.to_sparse().toarray()
    assert both.indices.dtype == np.int32
    assert not matrix[:4, 4:].any()
    np.testing.assert_array_equal(matrix[4:, 4:], large.to_sparse().toarray())
    assert len(np.unique(both.positions, axis=0)) == 13


def test_positions_join_by_id():
    ids = [f"s{i}" for i in range(len(SQUARE))]
    graph = graphs.from_positions(pd.DataFrame(SQUARE, ids))
    part = graph.aligned_to(pd.Index(ids[:20][::-1]))
    np.testing.assert_array_equal(part.to_sparse().toarray(), touching(SQUARE[:20][::-1]))
    with pytest.raises(InputError, match="'other' has no position"):
        graph.aligned_to(pd.Index(["s1", "other"]))


@pytest.mark.parametrize(
    ("points", "options", "words"),
    [
        (np.ones((5, 2)), {}, "no edge"),
        (SQUARE, {"radius": 0.5}, "no edge"),
        (np.vstack([SQUARE, SQUARE]), {}, "slide"),
        ([[0, 0], [1, np.nan]], {}, "site '1'"),
    ],
)
def test_bad_positions_are_refused(points, options, words):
    with pytest.raises(InputError, match=words):
        graphs.from_positions(points, **options)
