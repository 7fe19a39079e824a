import struct
import zlib

import numpy as np
import pytest
import tifffile
from PIL import Image, ImageOps

from gitool import InputError, Mapping, find_images, image_size, read_image
from gitool.data.images import read_values
from gitool.data.inputs import frame_count, kind_of, survey_inputs

PICTURE = np.kron(
    np.array([[[200, 30, 30], [30, 200, 30], [30, 30, 200]]] * 2, np.uint8), np.ones((16, 16, 1), np.uint8)
)
NOISE = np.random.default_rng(0).integers(0, 256, (16, 24, 3), np.uint8)


@pytest.mark.parametrize(
    ("mode", "kind"),
    [
        ("RGB", "PNG"),
        ("RGB", "BMP"),
        ("RGB", "WEBP"),
        ("RGBA", "PNG"),
        ("P", "PNG"),
        ("CMYK", "JPEG"),
        ("CMYK", "TIFF"),
    ],
)
def test_every_mode_gives_the_same_colours_whatever_the_extension(tmp_path, mode, kind):
    image = Image.fromarray(PICTURE)
    image = image.quantize(3) if mode == "P" else image.convert(mode)
    image.save(tmp_path / "a.JPG", kind, quality=100, lossless=True)
    assert np.abs(read_image(tmp_path / "a.JPG").astype(int) - PICTURE).max() <= 3


@pytest.mark.parametrize("kind", ["png", "tiff"])
def test_sixteen_bit_grey_is_scaled_not_clipped(tmp_path, kind):
    Image.fromarray(np.array([[0, 100 * 257, 65535]], np.uint16)).save(tmp_path / f"a.{kind}")
    assert read_image(tmp_path / f"a.{kind}").tolist() == [[[0] * 3, [100] * 3, [255] * 3]]


@pytest.mark.parametrize("kind", ["jpg", "png", "tiff", "webp"])
def test_exif_rotation_is_applied(tmp_path, kind):
    exif = Image.Exif()
    exif[0x0112] = 6
    Image.fromarray(np.rot90(PICTURE)).save(
        tmp_path / f"a.{kind}", exif=exif, quality=100, subsampling=0, lossless=True
    )
    assert np.abs(read_image(tmp_path / f"a.{kind}").astype(int) - PICTURE).max() <= 3
    assert image_size(tmp_path / f"a.{kind}") == PICTURE.shape[:2]


@pytest.mark.filterwarnings("ignore::PIL.Image.DecompressionBombWarning")
def test_bad_images_are_named(tmp_path):
    Image.fromarray(np.random.default_rng(0).integers(0, 255, (64, 64, 3), np.uint8)).save(tmp_path / "cut.jpg")
    (tmp_path / "cut.jpg").write_bytes((tmp_path / "cut.jpg").read_bytes()[:1500])
    (tmp_path / "text.png").write_text("not an image")
    Image.new("1", (10_001, 10_000)).save(tmp_path / "huge.png")
    for name, cause in [
        ("cut.jpg", "truncated"),
        ("text.png", "not a PNG"),
        ("huge.png", "100 mega"),
        ("x", "no such"),
    ]:
        with pytest.raises(InputError, match=f"{name}: .*{cause}"):
            read_image(tmp_path / name)


@pytest.mark.parametrize("orientation", range(1, 9))
@pytest.mark.parametrize(("kind", "mode"), [("png", "RGB"), ("png", "P"), ("tiff", "RGB"), ("tiff", "CMYK")])
def test_every_orientation_agrees_with_pillow(tmp_path, kind, mode, orientation):
    image, path = Image.fromarray(NOISE).convert(mode), tmp_path / f"a.{kind}"
    image.getexif()[0x0112] = orientation
    image.save(path, exif=image.getexif())
    expected = ImageOps.exif_transpose(image)
    assert np.array_equal(read_image(path), expected.convert("RGB"))
    assert np.array_equal(read_values(path), expected.convert("RGB") if mode == "CMYK" else expected)
    assert image_size(path) == (expected.height, expected.width)


@pytest.mark.parametrize(
    ("mode", "compression"),
    [
        *(("RGB", name) for name in ("raw", "tiff_lzw", "tiff_adobe_deflate", "packbits", "jpeg")),
        *((mode, "tiff_lzw") for mode in ("L", "LA", "P", "RGBA", "CMYK", "1")),
        ("YCbCr", "jpeg"),
        ("1", "group3"),
        ("1", "group4"),
    ],
)
def test_a_compressed_tiff_reads_as_libtiff_reads_it(tmp_path, mode, compression):
    pixels = NOISE if mode == "P" else np.dstack([NOISE, NOISE[..., 0]])  # a TIFF's palette has no alpha
    Image.fromarray(pixels).convert(mode).save(tmp_path / "a.tif", compression=compression)
    with Image.open(tmp_path / "a.tif") as image:
        expected = Image.alpha_composite(Image.new("RGBA", image.size, "black"), image.convert("RGBA")).convert("RGB")
    assert np.abs(read_image(tmp_path / "a.tif").astype(int) - expected).max() <= (compression == "jpeg")


@pytest.mark.parametrize(
    "options", [{"bigtiff": True}, {"byteorder": ">"}, {"tile": (16, 16)}, {"planarconfig": "separate"}]
)
def test_tiff_layouts(tmp_path, options):
    stored = np.moveaxis(NOISE, 2, 0) if "planarconfig" in options else NOISE
    tifffile.imwrite(tmp_path / "a", stored, photometric="rgb", **options)
    assert kind_of(tmp_path / "a") == "image" and np.array_equal(read_image(tmp_path / "a"), NOISE)


def test_three_channels_that_a_tiff_calls_grey_are_rgb(tmp_path):
    tifffile.imwrite(tmp_path / "a.tif", NOISE, photometric="rgb")
    with tifffile.TiffFile(tmp_path / "a.tif", mode="r+b") as file:
        file.pages[0].tags["PhotometricInterpretation"].overwrite(1)
    assert np.array_equal(read_image(tmp_path / "a.tif"), NOISE)


def test_a_tiff_in_which_zero_is_white(tmp_path):
    tifffile.imwrite(tmp_path / "a.tif", NOISE[..., 0], photometric="miniswhite")
    assert np.array_equal(read_image(tmp_path / "a.tif")[..., 0], 255 - NOISE[..., 0])
    assert np.array_equal(read_values(tmp_path / "a.tif"), NOISE[..., 0])


def test_tiffs_that_are_no_plain_pictures_are_refused(tmp_path):
    stack = np.zeros((6, 16, 16), np.uint8)
    tifffile.imwrite(tmp_path / "bands.tif", stack, photometric="minisblack", planarconfig="separate")
    tifffile.imwrite(tmp_path / "packed.tif", stack, imagej=True, truncate=True)
    tifffile.imwrite(tmp_path / "huge.tif", shape=(10_001, 10_000), dtype=np.uint8)
    tifffile.imwrite(tmp_path / "cut.tif", NOISE, compression="zlib")
    (tmp_path / "cut.tif").write_bytes((tmp_path / "cut.tif").read_bytes()[:-500])
    for name, cause in [("bands", "6 channels"), ("packed", "several frames"), ("huge", "100 mega"), ("cut", "cannot")]:
        with pytest.raises(InputError, match=f"{name}.tif: .*{cause}"):
            read_image(tmp_path / f"{name}.tif")


@pytest.mark.parametrize("kind", ["tif", "webp", "png"])
def test_no_page_is_dropped(tmp_path, kind):
    pages, path = [np.roll(NOISE, shift, 1) for shift in range(4)], tmp_path / f"a.{kind}"
    first, *others = map(Image.fromarray, pages)
    first.save(path, save_all=True, append_images=others, lossless=True)
    (source,) = survey_inputs([path]).sources
    assert frame_count(path) == source.total == 4
    assert np.array_equal([rgb for _, _, rgb in source.frames()], pages)
    for read in (read_image, read_values):
        with pytest.raises(InputError, match="holds 4 frames"):
            read(path)


def test_thumbnails_are_not_pages(tmp_path):
    with tifffile.TiffWriter(tmp_path / "a.tif") as file:
        file.write(NOISE[::4, ::4], subfiletype=1)
        file.write(NOISE)
    assert np.array_equal(read_image(tmp_path / "a.tif"), NOISE)
    Image.fromarray(NOISE).save(tmp_path / "b.jpg", "MPO", save_all=True, append_images=[Image.new("RGB", (4, 4))])
    assert read_image(tmp_path / "b.jpg").shape == NOISE.shape


@pytest.mark.parametrize("kept", [1, 2])
def test_a_tiff_that_has_lost_pages_says_so(tmp_path, kept):
    with tifffile.TiffWriter(path := tmp_path / "a.tif") as file:
        for _ in range(3):
            file.write(NOISE, metadata=None)
    with tifffile.TiffFile(path) as file:
        end = file.pages[kept].offset
    path.write_bytes(path.read_bytes()[:end])
    with pytest.raises(InputError, match=f"cut short after page {kept}"):
        list(survey_inputs([path]).sources[0].frames())


def save_deep(path, values, bits=None):
    """A 16-bit TIFF or PNG that states `bits`, if they are given."""
    if path.suffix == ".tif":
        tags = [(281, "H", 1, 2**bits - 1)] if bits else []
        tifffile.imwrite(path, values.astype(np.uint16), compression="lzw", extratags=tags)
        return path
    height, width, channels = np.atleast_3d(values).shape
    chunks = [b"IHDR" + struct.pack(">2I5B", width, height, 16, {1: 0, 2: 4, 3: 2, 4: 6}[channels], 0, 0, 0)]
    chunks += [b"sBIT" + bytes([bits] * channels)] if bits else []
    chunks += [b"IDAT" + zlib.compress(b"".join(b"\0" + row.astype(">u2").tobytes() for row in values)), b"IEND"]
    framed = (struct.pack(">I", len(chunk) - 4) + chunk + struct.pack(">I", zlib.crc32(chunk)) for chunk in chunks)
    path.write_bytes(b"\x89PNG\r\n\x1a\n" + b"".join(framed))
    return path


@pytest.mark.parametrize("name", ["a.tif", "a.png"])
@pytest.mark.parametrize(("used", "stated"), [(10, 10), (12, 12), (14, 14), (16, None), (16, 12), (16, 16)])
def test_deep_colour_is_scaled_by_its_depth(tmp_path, name, used, stated):
    stored = np.rint(NOISE / 255 * (2**used - 1))
    path = save_deep(tmp_path / name, stored, stated)
    assert np.array_equal(read_image(path), NOISE) and np.array_equal(read_values(path), stored)


@pytest.mark.parametrize("name", ["a.tif", "a.png"])
@pytest.mark.parametrize("picture", [NOISE, NOISE[..., 0]], ids=["colour", "grey"])
def test_a_depth_that_is_not_stated_is_not_guessed(tmp_path, name, picture):
    for factor in (1, 4, 16):
        with pytest.raises(InputError, match="does not state the bit depth"):
            read_image(save_deep(tmp_path / name, picture.astype(int) * factor))
    dark = picture.astype(int) // 32
    assert read_image(save_deep(tmp_path / name, dark * 257)).max() == dark.max()
    assert not read_image(save_deep(tmp_path / name, dark * 0)).any()


def test_what_may_be_fourteen_bits_gets_a_warning(tmp_path, caplog):
    read_image(save_deep(tmp_path / "a.png", NOISE.astype(int) * 64))
    assert "too dark" in caplog.text


def test_a_dark_page_takes_its_depth_from_the_others(tmp_path):
    path = save_deep(tmp_path / "a.tif", np.array([NOISE.astype(int) * 4, NOISE.astype(int) * 257]))
    assert np.array_equal([rgb for _, _, rgb in survey_inputs([path]).sources[0].frames()], [NOISE // 64, NOISE])


@pytest.mark.parametrize(("name", "channels"), [("a.png", 2), ("a.png", 4), ("a.tif", 4)])
def test_deep_alpha(tmp_path, name, channels):
    colour, opaque = NOISE[..., : channels - 1], NOISE[..., :1] > 127
    path = save_deep(tmp_path / name, np.dstack([colour.astype(int) * 257, opaque * 65535]))
    assert (read_image(path) == colour * opaque).all()


@pytest.mark.parametrize("white", [1, 255])
def test_floating_point(tmp_path, white):
    tifffile.imwrite(tmp_path / "a.tif", (NOISE / 255 * white).astype(np.float32), photometric="rgb")
    assert np.array_equal(read_image(tmp_path / "a.tif"), NOISE)


@pytest.mark.parametrize("kind", ["png", "tif", "bmp"])
def test_stored_values_are_not_interpreted(tmp_path, kind):
    indices, path = NOISE[..., 0] % 3, tmp_path / f"a.{kind}"
    image = Image.fromarray(indices)
    image.putpalette([255, 255, 255, 0, 0, 0, 9, 200, 9])
    image.save(path)
    assert np.array_equal(read_values(path), indices)
    Image.fromarray(indices == 1).save(path)
    assert read_values(path).dtype == np.uint8 and np.array_equal(read_values(path), indices == 1)
    if kind != "bmp":
        for stored in (np.dstack([NOISE, indices]), indices.astype(np.uint16) * 300):
            Image.fromarray(stored).save(path)
            assert np.array_equal(read_values(path), stored)


def test_the_search_skips_what_is_hidden_and_sorts_naturally(tmp_path):
    for name in ["f10.PNG", "f2.jpg", "f3", ".f1.png", ".thumbs/f1.png"]:
        (tmp_path / name).parent.mkdir(exist_ok=True)
        Image.fromarray(PICTURE).save(tmp_path / name, "PNG")
    (tmp_path / "notes").write_text("text")
    (tmp_path / "loop").symlink_to(tmp_path)
    assert [path.name for path in find_images(tmp_path)] == ["f2.jpg", "f3", "f10.PNG"]


def test_masks_and_boxes_find_their_way_back_through_a_mapping():
    mask = np.zeros((90, 160), bool)
    mask[20:50, 60:100] = True
    mapping = Mapping.crop(mask.shape, (40, 10, 120, 90), (80, 80)).then(Mapping.resize((80, 80), (40, 40)))
    assert mapping.boxes(np.array([60, 20, 100, 50])).tolist() == [[10, 5, 30, 20]]
    assert np.argwhere(mapping.warp(mask))[[0, -1]].tolist() == [[5, 10], [19, 29]]
    assert (mapping.inverse.warp(mapping.warp(mask)) == mask).all()
