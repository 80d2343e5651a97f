import zipfile

import numpy as np
import pandas as pd
import pytest
import rasterio
import rasterio.shutil
import tifffile
from PIL import Image, ImageOps

from bayesbic import InputError, graphs, io, load, save
from bayesbic.results.recipe import Recipe, read_recipe
from bayesbic.results.tree import Findings, assemble

CUBE = np.random.default_rng(0).integers(1, 250, (6, 7, 5)).astype(np.uint8)
PLACE = {"crs": "EPSG:32633", "transform": rasterio.Affine(10, 0, 500_000, 0, -10, 4_100_000)}


def written(path, values, driver="GTiff", mask=None, palette=None, **options):
    bands = np.moveaxis(np.atleast_3d(values), -1, 0)
    size = {"count": len(bands), "height": bands.shape[1], "width": bands.shape[2]}
    with rasterio.open(path, "w", driver, dtype=bands.dtype, **size, **PLACE | options) as file:
        if palette is not None:
            file.write_colormap(1, palette)
        file.write(bands)
        if mask is not None:
            file.write_mask(mask)
    return path


def assert_image(path, values, shape=(6, 7), **options):
    table, graph = io.read_image(path, **options)
    assert graph.shape == shape
    np.testing.assert_array_equal(table, values.reshape(np.prod(shape), -1))


@pytest.mark.parametrize("values", [CUBE[..., 0], CUBE[..., :3], CUBE[..., 0] * np.uint16(200)])
@pytest.mark.parametrize("name", ["a.png", "a.tif"])
def test_pictures_bring_their_grid(tmp_path, values, name):
    Image.fromarray(values).save(tmp_path / name)
    assert_image(tmp_path / name, values)


@pytest.mark.parametrize("compression", ["tiff_lzw", "tiff_adobe_deflate", "packbits"])
def test_compressed_tiff(tmp_path, compression):
    Image.fromarray(CUBE[..., :3]).save(tmp_path / "a.tif", compression=compression)
    assert_image(tmp_path / "a.tif", CUBE[..., :3])


@pytest.mark.parametrize("name", ["a.png", "a.tif"])
def test_a_palette_gives_colours_not_its_indices(tmp_path, name):
    picture = Image.fromarray(CUBE[..., :3]).quantize(8)
    picture.save(tmp_path / name)
    assert_image(tmp_path / name, np.asarray(picture.convert("RGB")))


def test_cubes_in_every_layout(tmp_path):
    planes = np.moveaxis(CUBE, -1, 0)
    np.save(tmp_path / "a.npy", CUBE)
    np.savez(tmp_path / "a.npz", labels=CUBE[..., 0], cube=CUBE)
    tifffile.imwrite(tmp_path / "pages.tif", planes, photometric="minisblack")
    tifffile.imwrite(tmp_path / "pixels.tif", CUBE, photometric="minisblack", planarconfig="contig")
    for name in ("a.npy", "a.npz", "pages.tif", "pixels.tif"):
        assert_image(tmp_path / name, CUBE)
    assert_image(tmp_path / "pages.tif", planes, (5, 6, 7), grid=(5, 6, 7))
    assert_image(tmp_path / "a.npy", CUBE, (6, 7, 5), grid=(6, 7, 5))
    with pytest.raises(InputError, match="7x6 does not fit"):
        io.read_image(tmp_path / "a.npy", grid=(7, 6))


@pytest.mark.parametrize(("order", "axes"), [("bsq", (2, 0, 1)), ("bil", (0, 2, 1))])
def test_envi(tmp_path, order, axes):
    CUBE.transpose(axes).astype(">i2").tofile(tmp_path / "scene.img")
    (tmp_path / "scene.hdr").write_text(
        "ENVI\ndescription = {\n lines = 1}\nsamples = 7\nlines   = 6\nbands = 5\ndata type = 2\n"
        f"interleave = {order}\nbyte order = 1\n"
    )
    assert_image(tmp_path / "scene.hdr", CUBE)


def test_no_data_removes_whole_pixels_and_leaves_gaps_in_others(tmp_path):
    values = CUBE.astype(np.float32)
    values[0, 1] = values[2, 2, 3] = -3.4e38
    tags = [(42113, "s", 0, "-3.4e38", True)]
    options = {"photometric": "minisblack", "planarconfig": "contig", "extratags": tags}
    tifffile.imwrite(tmp_path / "a.tif", values, **options)
    table, graph = io.read_image(tmp_path / "a.tif")
    assert list(table.index[:3]) == [0, 2, 3]
    assert graph.n_sites == 41
    assert not graph.mask[0, 1]
    assert table.isna().to_numpy().sum() == 1
    assert np.isnan(table.loc[16, "band 4"])


def test_transparency_and_a_mask_file_are_honoured(tmp_path):
    opaque, wanted = CUBE[..., 3] > 50, CUBE[..., 4] > 50
    Image.fromarray(np.dstack([CUBE[..., :3], opaque * np.uint8(255)])).save(tmp_path / "a.png")
    Image.fromarray(wanted).save(tmp_path / "mask.png")
    np.savetxt(tmp_path / "mask.csv", wanted, "%d", ",")
    for name in ("mask.png", "mask.csv"):
        table, graph = io.read_image(tmp_path / "a.png", mask=io.read_mask(tmp_path / name))
        np.testing.assert_array_equal(graph.mask, opaque & wanted)
        np.testing.assert_array_equal(table, CUBE[opaque & wanted, :3])


def test_painted_labels_follow_the_masked_pixels(tmp_path):
    np.save(tmp_path / "a.npy", CUBE)
    Image.fromarray(CUBE[..., 0] % 3).save(tmp_path / "labels.png")
    table, graph = io.read_image(tmp_path / "a.npy", mask=CUBE[..., 1] > 99)
    labels = io.read_labels(tmp_path / "labels.png", table.index)
    np.testing.assert_array_equal(labels.fillna("0").astype(int), CUBE[graph.mask, 0] % 3)


@pytest.mark.parametrize(
    ("values", "options"),
    [
        (CUBE[..., :4], {"compress": "lzw"}),  # GDAL tags the fourth band as alpha
        (CUBE[..., 0].view(np.int8), {"compress": "lzw"}),
        (CUBE[..., 0] / np.float32(-7), {"compress": "lzw", "endianness": "big", "predictor": 3}),
        (CUBE * np.int16(-99), {"compress": "zstd", "interleave": "band"}),
        (CUBE[..., :3] * np.uint16(201), {"driver": "PNG"}),
        (CUBE[..., 0] % 2, {"nbits": 1, "compress": "ccittfax4"}),
    ],
)
def test_bands_signs_depth_and_byte_order_are_kept(tmp_path, values, options):
    name = "scene 1!#?.png" if "driver" in options else "scene 1!#?.tif"
    assert_image(written(tmp_path / "a", values, **options).rename(tmp_path / name), values)


@pytest.mark.parametrize("internal", [True, False])
def test_a_files_own_mask_and_no_data_both_count(tmp_path, internal):
    values, mask = CUBE[..., 0].copy(), CUBE[..., 1] > 60
    values[0], values[1] = 255, 254
    with rasterio.Env(GDAL_TIFF_INTERNAL_MASK=internal):
        path = written(tmp_path / "a.tif", values, mask=mask, nodata=255)
    with rasterio.open(path, "r+") as file:
        file.build_overviews([2])
    table, graph = io.read_image(path, no_data=254)
    np.testing.assert_array_equal(graph.mask, mask & (values < 254))
    np.testing.assert_array_equal(table["band 1"], values[graph.mask])
    np.testing.assert_array_equal(io.read_mask(path), mask & (values < 255))


def test_transparency_of_every_kind(tmp_path):
    colours, inside = CUBE[..., :3].copy(), CUBE[..., 3] > 60
    colours[inside, 1], colours[~inside] = 0, 0
    alpha = np.where(inside, np.where(CUBE[..., 4] > 50, 255, CUBE[..., 4]), 0).astype(np.uint8)
    Image.fromarray(colours).save(tmp_path / "key.png", transparency=(0, 0, 0))
    Image.fromarray(np.dstack([colours, alpha])).save(tmp_path / "soft.tif")
    for name in ("key.png", "soft.tif"):
        np.testing.assert_array_equal(io.read_image(tmp_path / name)[0], colours[inside])


def test_no_data_is_a_palettes_number_and_no_class(tmp_path):
    classes = np.array([1, 2, 3, 255, 0], np.uint8)[CUBE[..., 0] % 5]
    palette = {0: (9, 9, 9), 1: (255, 255, 255), 2: (255, 0, 0), 3: (0, 0, 0)}
    path = written(tmp_path / "a.tif", classes, palette=palette, nodata=255)
    table = io.read_image(path)[0]
    np.testing.assert_array_equal(table, [palette[c] for c in classes[classes < 255]])
    pixels = io.read_image(written(tmp_path / "b.tif", CUBE))[0].index
    labels = io.read_labels(path, pixels).fillna("0").astype(int)
    np.testing.assert_array_equal(labels, classes.ravel() % 255)


@pytest.mark.parametrize("orientation", range(1, 9))
@pytest.mark.parametrize("name", ["a.jpg", "a.png", "a.tif"])
def test_a_photograph_is_read_as_viewers_show_it(tmp_path, name, orientation):
    exif = Image.Exif()
    exif[274] = orientation
    Image.fromarray(CUBE[..., 0]).save(tmp_path / name, exif=exif)
    with (tmp_path / name).open("rb") as file:
        shown = np.asarray(ImageOps.exif_transpose(Image.open(file)))
    table, graph = io.read_image(tmp_path / name)
    assert graph.shape == ((7, 6) if orientation > 4 else (6, 7))
    np.testing.assert_allclose(table, shown.reshape(-1, 1), atol=2)


@pytest.mark.parametrize("shape", [(7, 6), (6, 8), (3, 14)])
def test_labels_and_masks_of_another_shape_are_refused(tmp_path, shape):
    Image.fromarray(np.ones(shape, np.uint8)).save(other := tmp_path / "other.png")
    image = written(tmp_path / "a.tif", CUBE, mask=CUBE[..., 0] > 50)
    with pytest.raises(InputError, match="grid is 6x7"):
        io.read_labels(other, io.read_image(image)[0].dropna().index)
    with pytest.raises(InputError, match="grid is 6x7"):
        io.read_labels(other, pd.RangeIndex(42), grid=graphs.grid((6, 7)))
    with pytest.raises(InputError, match="mask has shape"):
        io.read_image(image, mask=io.read_mask(other))


def test_envi_leaves_out_bad_bands_and_refuses_a_short_file(tmp_path):
    data = written(tmp_path / "a.img", CUBE.astype(np.int16), "ENVI", nodata=CUBE[0, 0, 0])
    with (tmp_path / "a.hdr").open("a") as header:
        header.write("sensor type =\nbbl = {1.0, 0.0,\n 1.0, 0.0, 1.0}\n")
    table, graph = io.read_image(tmp_path / "a.hdr")
    assert list(table) == ["band 1", "band 3", "band 5"]
    good = CUBE[..., ::2].reshape(42, 3)
    np.testing.assert_array_equal(table, np.where(good == CUBE[0, 0, 0], np.nan, good))
    assert graph.transform == tuple(PLACE["transform"])[:6]
    data.write_bytes(data.read_bytes()[:-2])
    with pytest.raises(InputError, match="shorter"):
        io.read_image(tmp_path / "a.hdr")


def test_a_microscopes_stacks(tmp_path):
    stack = np.random.default_rng(0).integers(0, 999, (3, 2, 6, 7)).astype(np.uint16)
    about = {"metadata": {"axes": "ZCYX"}}
    tifffile.imwrite(tmp_path / "j.tif", stack, imagej=True, **about)
    tifffile.imwrite(tmp_path / "one page.tif", stack, imagej=True, truncate=True, **about)
    tifffile.imwrite(tmp_path / "a.ome.tif", stack, compression="zlib", **about)
    for name in ("j.tif", "one page.tif", "a.ome.tif"):
        assert_image(tmp_path / name, np.moveaxis(stack, 1, -1), (3, 6, 7))
    for pages in (stack[:, 0], np.stack([CUBE[..., :3], CUBE[..., 2:]])):
        first, *rest = map(Image.fromarray, pages)
        first.save(tmp_path / "lzw.tif", append_images=rest, compression="tiff_lzw")
        assert_image(tmp_path / "lzw.tif", np.moveaxis(pages, 0, 2))
    first, *rest = (Image.fromarray(page).convert("RGBA") for page in pages)
    first.save(tmp_path / "rgba.tif", append_images=[*rest, first.resize((3, 3))])
    assert_image(tmp_path / "rgba.tif", np.moveaxis(pages, 0, 2))
    assert any("1 later image" in n for n in io.read_image(tmp_path / "rgba.tif")[0].attrs["notes"])
    with tifffile.TiffWriter(tmp_path / "each.tif") as file:
        for plane in stack[:, 0]:
            file.write(plane)
    assert_image(tmp_path / "each.tif", stack[:, 0], (3, 6, 7), grid=(3, 6, 7))


def test_georeferencing_reaches_the_saved_result(tmp_path):
    table, graph = io.read_image(written(tmp_path / "a.tif", CUBE, mask=CUBE[..., 0] > 50))
    table, graph = table[1:], graph.subgraph(np.arange(1, len(table)))
    save(assemble(Recipe("any", table, {"graph": graph}), Findings("field", 2, {})), tmp_path)
    again = read_recipe(load(tmp_path)).options["graph"]
    assert rasterio.CRS.from_user_input(again.crs).to_epsg() == 32633
    assert rasterio.Affine(*again.transform) == PLACE["transform"]


@pytest.mark.parametrize("name", ["a.png", "a.jpg", "a.tif"])
def test_a_picture_that_is_cut_short_is_refused(tmp_path, name):
    noise = np.random.default_rng(0).integers(0, 255, (99, 99, 3), np.uint8)
    Image.fromarray(noise).save(path := tmp_path / name)
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])
    with pytest.raises(InputError, match="damaged"):
        io.read_image(path)


def test_no_file_can_make_gdal_read_another(tmp_path):
    other = written(tmp_path / "other.tif", CUBE[..., 0])
    rasterio.shutil.copy(other, tmp_path / "virtual.tif", driver="VRT")
    with pytest.raises(InputError, match="is no TIFF"):
        io.read_image(tmp_path / "virtual.tif")
    rasterio.shutil.copy(other, tmp_path / "a.tif.MSK", driver="VRT")
    with pytest.raises(InputError, match=r"a\.tif\.MSK.*is no TIFF"):
        io.read_image(written(tmp_path / "b.tif", CUBE).rename(tmp_path / "a.tif"))
    with rasterio.open(written(tmp_path / "b.tif", CUBE), "r+") as file:
        file.update_tags(ns="OVERVIEWS", OVERVIEW_FILE=str(other))
    with pytest.raises(InputError, match="points to another file"):
        io.read_image(tmp_path / "b.tif")
    with zipfile.ZipFile(tmp_path / "a.zip", "w") as archive:
        archive.write(other, "inner.tif")
    with pytest.raises(InputError, match="no such file"):
        io.read_image(f"/vsizip/{{{tmp_path}/a.zip}}/inner.tif")


@pytest.mark.parametrize("tag", [-3.4028235e38, -3.40282e38])
def test_the_lowest_float_is_no_data_however_its_tag_is_rounded(tmp_path, caplog, tag):
    values = np.where(CUBE[..., 0] > 50, CUBE[..., 0], np.finfo(np.float32).min)
    graph = io.read_image(written(tmp_path / "a.tif", values, nodata=tag))[1]
    np.testing.assert_array_equal(graph.mask, CUBE[..., 0] > 50)
    assert not caplog.records
