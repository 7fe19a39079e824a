import os
import subprocess
import sys

import numpy as np
import pytest
import torch
from gitool_lbp.codes import lbp_codes, luma
from gitool_lbp.components import Lbp
from PIL import Image
from skimage.feature import local_binary_pattern

import gitool

RGB = np.random.default_rng(0).integers(0, 256, (37, 53, 3), np.uint8)
GREY = np.array(Image.fromarray(RGB).convert("L"))


def hard_images():
    """Ties are where implementations part: flat areas, few levels, and ramps, at positions of many magnitudes."""
    rng = np.random.default_rng(1)
    yield GREY
    yield np.repeat(np.arange(256, dtype=np.uint8), 5)[:, None].repeat(9, axis=1)
    yield np.full((9, 1100), 201, np.uint8)
    yield rng.integers(99, 102, (70, 70), np.uint8)
    yield np.add.outer(np.arange(60), np.arange(60)).astype(np.uint8)
    yield from (rng.integers(0, 2, shape, np.uint8) for shape in [(1, 1), (1, 7), (5, 2)])


@pytest.mark.parametrize("method", ["default", "ror", "uniform"])
@pytest.mark.parametrize(("points", "radius"), [(8, 1), (1, 1), (4, 0.5), (5, 1.7), (12, 2), (16, 2), (24, 3), (31, 9)])
def test_codes_equal_scikit_image(points, radius, method):
    for grey in hard_images():
        assert (lbp_codes(grey, points, radius, method) == local_binary_pattern(grey, points, radius, method)).all()


@pytest.mark.parametrize("method", ["default", "ror", "uniform"])
@pytest.mark.parametrize(("points", "radius"), [(8, 1), (1, 1), (4, 0.5), (5, 1.7), (12, 2), (32, 9)])
def test_a_batch_in_torch_has_the_same_pictures(points, radius, method):
    for more in ({}, {"per_channel": True, "stack": True, "stretch": True}):
        transform = Lbp(points=points, radius=radius, method=method, **more)
        for rgb in (RGB, *(np.dstack([grey] * 3) for grey in hard_images())):
            pair = np.stack([rgb, 255 - rgb])
            found = transform.build_for_batches()(torch.as_tensor(pair))
            assert found.dtype == torch.uint8 and np.array_equal(found, [transform.build()(own) for own in pair])


def test_uniform_codes_take_many_points():
    assert (lbp_codes(GREY, 100, 12, "uniform") == local_binary_pattern(GREY, 100, 12, "uniform")).all()


def test_grey_equals_pillow_for_every_colour():
    every = np.arange(1 << 24, dtype="<u4").view(np.uint8).reshape(4096, 4096, 4)[..., :3].copy()
    assert (luma(every) == np.asarray(Image.fromarray(every).convert("L"))).all()


def test_the_default_is_the_grey_codes_three_times():
    picture = gitool.make_transform("lbp")(RGB)
    assert picture.dtype == np.uint8 and picture.shape == RGB.shape
    assert (picture == local_binary_pattern(GREY, 8, 1)[..., None]).all()


def test_real_frames(real_data):
    for path in gitool.find_images(real_data / "EDD2020")[::60]:
        expected = local_binary_pattern(np.array(Image.open(path).convert("L")), 8, 1)
        assert (gitool.make_transform("lbp")(gitool.read_image(path)) == expected[..., None]).all()


def test_channels_scales_and_stacking():
    picture = gitool.make_transform(
        "lbp", points=[8, 16], radius=[1, 2], method="uniform", per_channel=True, stack=True
    )
    codes = [local_binary_pattern(RGB[..., c], p, r, "uniform") for p, r in [(8, 1), (16, 2)] for c in range(3)]
    assert (picture(RGB) == np.dstack([RGB, *codes])).all()


@pytest.mark.parametrize(("points", "size"), [(12, 2), (16, 2), (24, 3), (31, 4)])
def test_wide_codes_lose_no_bit(points, size):
    picture = gitool.make_transform("lbp", points=points, radius=2)(RGB)
    assert picture.shape[2] == max(3, size)
    assert (picture[..., :size] @ 256 ** np.arange(size) == local_binary_pattern(GREY, points, 2)).all()


def test_stretch_spreads_codes():
    picture = gitool.make_transform("lbp", method="uniform", stretch=True)(RGB)
    assert (picture[..., 0] == 28 * local_binary_pattern(GREY, 8, 1, "uniform")).all()


@pytest.mark.parametrize("options", [{"points": 33}, {"radius": 0}, {"points": [8, 16]}, {"radius": []}])
def test_bad_options_are_refused(options):
    with pytest.raises(gitool.InputError, match=r"points|radius"):
        gitool.make_transform("lbp", **options)


def test_it_needs_rgb():
    with pytest.raises(gitool.InputError, match="takes RGB"):
        Lbp().channels(4)


def test_a_second_process_compiles_nothing():
    gitool.make_transform("lbp")(RGB)
    script = "import gitool, numpy; gitool.make_transform('lbp')(numpy.zeros((9, 9, 3), 'uint8'))"
    environment = os.environ | {"NUMBA_DEBUG_CACHE": "1"}
    log = subprocess.run([sys.executable, "-c", script], env=environment, capture_output=True, text=True).stdout
    assert "data loaded" in log and "saved" not in log
