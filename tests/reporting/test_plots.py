"""The plots show what the result holds."""

import io

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
import xarray as xr
from made_results import bicluster_result, field_result

import bayesbic as bb
from bayesbic.reporting.plots.layout import graph_layout
from bayesbic.reporting.plots.ordering import by_membership, runs
from bayesbic.reporting.plots.style import colours

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning", "error::UserWarning")


def drawn(figure):
    figure.savefig(io.BytesIO(), format="png", dpi=40)
    return figure.axes[0]


def test_the_heatmap_outlines_raised_cells_whatever_the_baselines():
    ax = drawn(bb.plots.heatmap(bicluster_result(300, 40, 2)))
    outlines = np.array([path.vertices[:4] for path in ax.collections[0].get_paths()])
    assert len(outlines) == 2  # two overlapping sets of columns can both be contiguous
    for image, corners in zip(ax.images, outlines, strict=False):
        left, right = (corners[:2, 0] + 0.5).astype(int)
        assert image.get_array()[:, left:right].mean() > 3
    assert abs(ax.images[-1].get_array().mean(axis=0)).max() < 0.6


def test_one_bicluster_is_drawn_with_its_rows_named():
    result = bicluster_result(gaps=3)
    ax = drawn(bb.plots.heatmap(result, "B2", columns="input", standardise=False))
    names = [label.get_text() for label in ax.get_yticklabels()]
    assert sorted(names) == sorted(bb.biclusters(result)[1].rows.index)
    shown = ax.images[0].get_array().filled(np.nan)
    np.testing.assert_array_equal(shown, result["observed_data"]["y"].sel(row=names))


def test_a_chain_of_overlaps_is_ordered_into_whole_blocks():
    members = np.array([[5 * k <= item < 5 * k + 8 for item in range(30)] for k in (2, 0, 3, 1)])
    members = members[:, np.random.default_rng(0).permutation(30)]
    assert [len(runs(row)) for row in members[:, by_membership(members)]] == [1] * 4


def test_columns_stay_in_order_when_the_biclusters_follow_it():
    result = bicluster_result(100, 30, 1)
    result["biclusters"]["columns"][0] = np.isin(np.arange(30), [*range(5, 12), *range(20, 26)])
    names = [label.get_text() for label in drawn(bb.plots.heatmap(result)).get_xticklabels()]
    assert names == result["biclusters"]["column"].to_numpy().tolist()


def test_constant_and_empty_rows_are_drawn():
    result = bicluster_result().copy(deep=True)
    result["observed_data"]["y"][0] = 3.0
    result["observed_data"]["y"][1] = np.nan
    result["observed_data"]["y"][:, 2] = np.nan
    assert len(drawn(bb.plots.heatmap(result)).images) == 3


def test_memberships_show_the_probabilities():
    result = bicluster_result()
    figure = bb.plots.memberships(result)
    drawn(figure)
    np.testing.assert_allclose(
        figure.axes[1].images[0].get_array(), result["biclusters"]["columns"]
    )


def test_ids_are_not_read_as_mathematics():
    ids = [r"$\broken{$", "$a^$", r"\$x^$ $", "_hidden", "tab\there"]
    drawn(bb.plots.heatmap(bicluster_result(ids=ids)))
    drawn(bb.plots.memberships(bicluster_result(ids=ids)))
    field = field_result(np.arange(20) % 5, bb.graphs.grid((4, 5)), classes=ids, n_variables=7)
    assert len(drawn(bb.plots.labels(field)).get_legend().get_texts()) == 5
    assert len(drawn(bb.plots.profiles(field)).get_legend().get_texts()) == 5
    drawn(bb.plots.uncertainty(field, ids[0]))


def test_labels_land_on_their_pixels():
    mask = np.random.default_rng(0).random((5, 7)) < 0.7
    result = field_result(np.arange(mask.sum()) % 3, bb.graphs.grid((5, 7), mask=mask))
    pixels = drawn(bb.plots.labels(result)).images[0].get_array()
    expected = colours(3)[result["labels"]["label"]]
    np.testing.assert_allclose(pixels[mask] / 255, expected, atol=0.01)
    assert (pixels[~mask][:, 3] == 0).all()


def test_a_volume_is_drawn_in_slices():
    ax = drawn(bb.plots.labels(field_result(np.arange(60) // 20, bb.graphs.grid((3, 4, 5)))))
    assert (ax.images[0].get_array()[..., 3] > 0).sum() == 60
    assert [text.get_text() for text in ax.texts] == [f"slice {i} of 3" for i in (1, 2, 3)]


def test_a_map_of_the_globe_has_north_up():
    degrees = np.random.default_rng(0).uniform([0, 55], [20, 65], (50, 2))
    graph = bb.graphs.from_positions(pd.DataFrame(degrees, columns=["longitude", "latitude"]))
    ax = drawn(bb.plots.labels(field_result(np.arange(50) % 2, graph)))
    across, up = ax.transData.transform(ax.collections[0].get_offsets()).T
    east, north = np.polyfit(degrees[:, 0], across, 1)[0], np.polyfit(degrees[:, 1], up, 1)[0]
    assert east / north == pytest.approx(0.5, abs=0.03)  # the cosine of 60 degrees


def test_sites_are_drawn_at_their_positions():
    points = np.random.default_rng(0).random((50, 2))
    result = field_result(np.arange(50) % 2, bb.graphs.from_positions(points))
    dots = drawn(bb.plots.uncertainty(result)).collections[0]
    np.testing.assert_allclose(dots.get_offsets(), points)
    brightness = dots.get_facecolors()[:, :3].sum(axis=1)
    assert np.corrcoef(brightness, bb.labels(result)["probability"])[0, 1] < -0.9


@pytest.mark.parametrize(
    "graph",
    [
        None,
        bb.graphs.from_edges([0], [1], 12),
        bb.graphs.from_edges([0, 1, 5, 6, 7], [1, 2, 6, 7, 5], 12),
        bb.graphs.from_positions(np.arange(12.0)),
        bb.graphs.from_positions(np.indices((2, 2, 3)).reshape(3, -1).T),
    ],
)
@pytest.mark.parametrize("n_variables", [1, 3])
def test_every_site_is_drawn_apart(graph, n_variables):
    result = field_result(np.arange(12) % 2, graph, n_variables=n_variables)
    points = drawn(bb.plots.labels(result)).collections[0].get_offsets()
    assert len(np.unique(points.filled(), axis=0)) == 12


def test_the_layout_of_a_bare_graph_keeps_neighbours_close():
    source, target, _ = bb.graphs.grid((20, 20)).edges()
    sites, points = graph_layout(bb.graphs.from_edges(source, target, 400))
    points = points[np.argsort(sites)]
    assert np.linalg.norm(points[source] - points[target], axis=1).max() < np.ptp(points) / 8


def test_edges_that_are_certain_are_left_out():
    result = field_result(np.arange(4) % 2, bb.graphs.grid((2, 2)))
    result["edges"] = xr.Dataset(
        {"prior": ("edge", [1, 0.5, 0.3, 1]), "probability": ("edge", [1, 0.7, 0.1, 1])}
    )
    assert drawn(bb.plots.edges(result)).lines[1].get_xydata().tolist() == [[0.5, 0.7], [0.3, 0.1]]


def test_pyplot_is_left_alone_unless_it_gives_the_figure():
    result, before, settings = bicluster_result(), plt.get_fignums(), plt.rcParams.copy()
    assert bb.plots.traces(result)._repr_png_().startswith(b"\x89PNG")
    assert plt.get_fignums() == before
    assert dict.items(plt.rcParams) == dict.items(settings)
    own = plt.Figure()
    assert bb.plots.traces(result, figure=own) is own
    assert len(own.axes[0].lines) == 2


def test_a_plot_that_does_not_apply_says_why():
    result = bicluster_result(sampled=False)
    for plot in (bb.plots.labels, bb.plots.traces, bb.plots.convergence, bb.plots.edges):
        with pytest.raises(bb.InputError, match="has no"):
            plot(result)
    with pytest.raises(bb.InputError, match="B1, B2"):
        bb.plots.heatmap(result, "B9")
