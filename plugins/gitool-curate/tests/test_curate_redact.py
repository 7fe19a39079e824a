"""The `redact` transform. The tests of the real detector run where GITOOL_TEXT_DETECTOR names its file."""

import os

import cv2
import numpy as np
import onnx
import pytest
from gitool_curate.redact.example import write_green_detector
from onnx import numpy_helper

import gitool

real_detector = pytest.mark.skipif(not os.environ.get("GITOOL_TEXT_DETECTOR"), reason="GITOOL_TEXT_DETECTOR is not set")


def with_name(rgb, colour):
    ink = np.zeros(rgb.shape[:2], np.uint8)
    cv2.putText(ink, "OKAFOR 12/03/1958", (rgb.shape[1] // 4, rgb.shape[0] // 2), cv2.FONT_HERSHEY_SIMPLEX, 0.5, 255)
    alpha = ink[..., None] / 255
    return (rgb * (1 - alpha) + alpha * colour).astype(np.uint8), ink > 64


@pytest.fixture
def green(tmp_path):
    return write_green_detector(tmp_path / "green.onnx")


@pytest.mark.parametrize("shape", [(288, 420), (1080, 1920), (700, 333)])
def test_what_the_detector_marks_is_covered_and_little_else(green, shape):
    before, ink = with_name(np.full((*shape, 3), (150, 80, 70), np.uint8), (0, 255, 0))
    after = gitool.make_transform("redact", weights=green)(before)
    near = cv2.dilate(ink.view(np.uint8), np.ones((61, 121), np.uint8)).view(bool)
    assert not after[ink].any() and np.array_equal(after[~near], before[~near])


def test_a_patch_that_is_no_line_of_text_is_left(green):
    frame = cv2.circle(np.full((300, 300, 3), 90, np.uint8), (150, 150), 80, (0, 255, 0), -1)
    assert np.array_equal(gitool.make_transform("redact", weights=green)(frame), frame)


def test_a_model_that_finds_no_text_is_refused(green):
    model = onnx.load(green)
    model.graph.initializer[1].CopyFrom(numpy_helper.from_array(np.float32([-1000]), "bias"))
    onnx.save(model, green)
    with pytest.raises(gitool.InputError, match="did not find the text"):
        gitool.make_transform("redact", weights=green)


def test_by_default_the_weights_come_from_their_makers(green, monkeypatch):
    asked = []
    monkeypatch.delenv("GITOOL_TEXT_DETECTOR", raising=False)
    monkeypatch.setattr("huggingface_hub.try_to_load_from_cache", lambda *arguments, **options: None)
    monkeypatch.setattr("huggingface_hub.hf_hub_download", lambda *name, revision: asked.append(name) or str(green))
    before, ink = with_name(np.full((200, 400, 3), 90, np.uint8), (0, 255, 0))
    assert not gitool.make_transform("redact")(before)[ink].any()
    assert asked == [("PaddlePaddle/PP-OCRv6_small_det_onnx", "inference.onnx")]


@real_detector
@pytest.mark.parametrize("colour", [(255, 255, 255), (0, 255, 0), (0, 0, 0)])
def test_the_real_detector_covers_a_name_and_spares_tissue(real_data, colour):
    redact = gitool.make_transform("redact")
    for file in gitool.find_images(real_data / "CVC-ClinicDB/Original")[::200]:
        plain = gitool.read_image(file)
        before, ink = with_name(plain, colour)
        assert not redact(before)[ink].any()
        assert (redact(plain) != plain).any(axis=2).mean() < 0.01
