import cv2
import numpy as np
import pytest

import gitool
from gitool.builtin.field_of_view import FieldOfView

WINDOW = np.s_[20:220, 130:360]


@pytest.fixture
def monitor(scene, shape):
    """A frame with lettering and an inset beside the picture, and the picture's true mask."""

    def draw(outline, black=0):
        inside = np.zeros((240, 380), bool)
        inside[WINDOW] = shape(outline, 200, 230)
        frame = np.where(inside[..., None], cv2.resize(scene(0), (380, 240)), np.uint8(black))
        cv2.putText(frame, "Name 1970-01-01", (4, 60), cv2.FONT_HERSHEY_SIMPLEX, 0.45, (255, 255, 255))
        frame[160:225, 40:150] = (40, 200, 160)
        return frame, inside

    return draw


def iou(first, second):
    return (first & second).sum() / (first | second).sum()


@pytest.mark.parametrize("black", [0, 16])
@pytest.mark.parametrize("outline", ["disc", "octagon", "square"])
def test_the_picture_is_found_beside_lettering_and_an_inset(monitor, outline, black):
    frame, inside = monitor(outline, black)
    assert iou(gitool.find_field_of_view(frame), inside) > 0.96


@pytest.mark.parametrize("centre", [(245, 120), (325, 55)])
def test_a_black_lumen_is_part_of_the_picture_even_on_its_rim(monitor, centre):
    frame, inside = monitor("disc")
    cv2.circle(frame, centre, 45, (0, 0, 0), -1)
    assert iou(gitool.find_field_of_view(frame), inside) > 0.96


def test_a_frame_with_no_surround_is_all_picture(scene):
    dark_corner = cv2.circle(scene(0), (0, 0), 50, (0, 0, 0), -1)
    fading = (scene(0) * np.clip(np.linspace(-0.3, 1, 128), 0, 1)[:, None]).astype(np.uint8)
    for frame in (scene(0), dark_corner, fading, scene(0) * 0):
        assert gitool.find_field_of_view(frame).all()


def test_a_dark_side_is_not_cropped_as_if_it_were_a_margin(scene, shape):
    light = np.clip(np.linspace(1.5, -0.5, 128), 0, 1)[:, None] * shape("disc", 128, 128)
    mapping = FieldOfView().build()((scene(0) * light[..., None]).astype(np.uint8)).mapping
    assert mapping.inverse.boxes([0, 0, 128, 128])[0, 3] > 115


@pytest.mark.parametrize("same_outline", [True, False])
@pytest.mark.parametrize("size", [(1, 1), (2, 300), (17, 16), (300, 40)])
def test_any_size_and_any_content_will_do(size, same_outline):
    rng = np.random.default_rng(0)
    for share in (0, 0.05, 0.5, 1):
        frame = np.repeat(rng.random((*size, 1)) < share, 3, axis=2).astype(np.uint8) * 200
        assert gitool.find_field_of_view(frame).shape == size
        image, mapping = FieldOfView(same_outline=same_outline).build()(frame)
        assert image.shape == (min(size), min(size), 3)
        assert (mapping.source, mapping.target) == (size, image.shape[:2])


def test_every_frame_gets_the_same_outline_with_no_surround_inside(monitor):
    framed = [FieldOfView().build()(monitor(name, 16)[0]).image.max(axis=2) for name in ("disc", "octagon", "square")]
    for image in framed:
        assert ((image > 0) == (framed[0] > 0)).all()
        assert (image[image > 0] > 30).mean() > 0.995  # the rim is soft
    assert (framed[0] > 0).mean() == pytest.approx(np.pi / 4, abs=0.01)


def test_its_own_outline_keeps_the_corners(monitor):
    frame, inside = monitor("octagon")
    image, mapping = FieldOfView(same_outline=False).build()(frame)
    assert iou(mapping.inverse.warp(image.any(axis=2)), inside) > 0.96


def test_the_mapping_carries_a_mark_to_where_the_picture_shows_it(monitor):
    frame, _ = monitor("octagon")
    frame[60:90, 280:300] = (0, 0, 255)
    image, mapping = FieldOfView().build()(frame)
    x, y, width, height = cv2.boundingRect(cv2.inRange(image, (0, 0, 170), (80, 80, 255)))
    assert mapping.boxes([280, 60, 300, 90])[0] == pytest.approx([x, y, x + width, y + height], abs=1)
