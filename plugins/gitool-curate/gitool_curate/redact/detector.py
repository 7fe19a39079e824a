"""PaddleOCR's text detector, PP-OCRv6 small, run by ONNX Runtime. It finds lines of text and never reads them."""

from __future__ import annotations

import os
from functools import lru_cache
from pathlib import Path

import cv2
import numpy as np

from gitool import Array, GitoolError, InputError, hub_file
from gitool_curate.redact.boxes import patches, resize, to_shares

REPOSITORY = "PaddlePaddle/PP-OCRv6_small_det_onnx"
DEFAULT_WEIGHTS = f"hf-hub:{REPOSITORY}@28fe5895c24fd108c19eb3e8479f4ab385fbfc62/inference.onnx"
#: Names a local copy of the weights, on a computer with no internet.
VARIABLE = "GITOOL_TEXT_DETECTOR"
_HOW_TO_GET = (
    f"Download inference.onnx from https://huggingface.co/{REPOSITORY} on any computer, and give that file as "
    f"--weights (in a recipe, weights), or set {VARIABLE} to its path."
)

#: The network takes blue, green and red with ImageNet's statistics, at a multiple of 32 pixels a side.
MEAN, STD, STRIDE = np.array([0.485, 0.456, 0.406], np.float32), np.array([0.229, 0.224, 0.225], np.float32), 32
#: The most pixels that the network is given in a quick search, and in a thorough one.
QUICK_PIXELS, THOROUGH_PIXELS = 500_000, 1_200_000
#: Small frames are enlarged up to this many times, because their letters are only a few pixels tall.
MOST_ENLARGED = 1.5
#: Pixels that score above `EDGE` form patches. One is a line if it is `LINE` times as long as it is thick.
EDGE, LINE = 0.2, 3
#: The mean score that makes a line text. A shorter patch needs more, because it may be a bubble.
LINE_SCORE, SHORT_SCORE = 0.4, 0.75
#: The network may take a fold, or the whole round picture, for huge letters. So a patch thicker than `LARGE` of the
#: frame must be a line, with this score.
LARGE, LARGE_SCORE = 0.05, 0.88
#: The network marks only the core of a line. A box grows by its area over its perimeter, times these.
GROW_ACROSS, GROW_DOWN = 4.0, 2.0


class Detector:
    """Finds text in RGB frames. Threads may share it."""

    def __init__(self, file: Path) -> None:
        os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
        import onnxruntime

        onnxruntime.disable_telemetry_events()
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = options.inter_op_num_threads = 1  # callers give each core a frame
        options.log_severity_level = 4
        try:
            self._session = onnxruntime.InferenceSession(file, options, providers=["CPUExecutionProvider"])
            works = self._finds_sample_text()
        except Exception as error:  # ONNX Runtime's errors share no other base
            raise InputError(f"{file}: it is damaged, or is not a text detector. {_HOW_TO_GET}") from error
        if not works:
            raise InputError(f"{file}: this model did not find the text in a test picture. {_HOW_TO_GET}")

    def _finds_sample_text(self) -> bool:
        sample = np.zeros((192, 256, 3), np.uint8)
        cv2.putText(sample, "Name 1234", (60, 102), cv2.FONT_HERSHEY_SIMPLEX, 0.6, (0, 255, 0), 1, cv2.LINE_AA)
        return any(0.3 < top < 0.5 < bottom < 0.7 for _, top, _, bottom in self.find(sample))

    def find(self, rgb: Array, thorough: bool = False) -> Array:
        """A box around each line of text.

        A thorough search looks twice more: at a larger copy, and at the blue channel, where orange letters on orange
        tissue still show.
        """
        small = _fitted(rgb, QUICK_PIXELS)
        views = [_with_colour_as_light(small)]
        if thorough:
            views += [_fitted(rgb, THOROUGH_PIXELS), cv2.merge([small[..., 2]] * 3)]
        return np.vstack([self._boxes(view) for view in views])

    def _boxes(self, rgb: Array) -> Array:
        scores = self._scores(rgb)
        core = (scores > EDGE).view(np.uint8)
        corners = []
        for outline in patches(core):
            x, y, width, height = cv2.boundingRect(outline)
            window = np.s_[y : y + height, x : x + width]
            score = cv2.mean(scores[window], core[window])[0]
            thickness, length = sorted(side + 1 for side in cv2.minAreaRect(outline)[1])
            is_line = length >= LINE * thickness
            if min(width, height) > LARGE * min(scores.shape):
                is_text = is_line and score >= LARGE_SCORE
            else:
                is_text = score >= (LINE_SCORE if is_line else SHORT_SCORE)
            if is_text:
                step = length * thickness / (2 * (length + thickness))
                across, down = GROW_ACROSS * step + 2, GROW_DOWN * step + 2
                corners.append((x - across, y - down, x + width + across, y + height + down))
        return to_shares(np.array(corners), scores.shape)

    def _scores(self, rgb: Array) -> Array:
        # In a picture with no text at all, the network tends to invent some. A line below the frame prevents that.
        strip = np.zeros((STRIDE, rgb.shape[1], 3), np.uint8)
        cv2.putText(strip, "Name 1234", (8, 22), cv2.FONT_HERSHEY_SIMPLEX, 0.5, (255, 255, 255), 1, cv2.LINE_AA)
        planes = np.vstack([rgb, strip]).transpose(2, 0, 1)[::-1].astype(np.float32, order="C")
        planes -= 255 * MEAN[:, None, None]
        planes /= 255 * STD[:, None, None]
        scores = self._session.run(None, {self._session.get_inputs()[0].name: planes[None]})[0]
        return scores[0, 0, : len(rgb)]


def _fitted(rgb: Array, pixels: float) -> Array:
    """The frame at a size that the network takes, of about `pixels` at most."""
    scale = min(MOST_ENLARGED, (pixels / (rgb.shape[0] * rgb.shape[1])) ** 0.5)
    height, width = (STRIDE * max(1, round(side * scale / STRIDE)) for side in rgb.shape[:2])
    return resize(rgb, width, height)


def _with_colour_as_light(rgb: Array) -> Array:
    """Lighten what differs in colour from its surroundings. Otherwise the network misses green letters on pink."""
    height, width = rgb.shape[:2]
    around = cv2.resize(cv2.medianBlur(cv2.resize(rgb, (width // 4, height // 4)), 5), (width, height))
    _, red, blue = cv2.split(cv2.absdiff(*(cv2.cvtColor(image, cv2.COLOR_RGB2YCrCb) for image in (rgb, around))))
    return cv2.addWeighted(cv2.merge([cv2.max(red, blue)] * 3), 3, rgb, 1, 0)


def load_detector(weights: Path | None = None) -> Detector:
    """The detector in `weights`, or else in the file that `VARIABLE` names, or else its makers' own from the hub."""
    file = weights or Path(os.environ.get(VARIABLE) or _download())
    if not file.is_file():
        raise InputError(f"{file}: no such file, so text cannot be removed. {_HOW_TO_GET}")
    return _opened(file.absolute(), file.stat().st_mtime_ns)


def _download() -> Path:
    try:
        return hub_file(DEFAULT_WEIGHTS)
    except GitoolError as error:
        raise GitoolError(
            "The text detector (10 MB) could not be downloaded, so text cannot be removed. Connect to the internet "
            f"once, or bring it by hand. {_HOW_TO_GET} If the video shows no text, `gitool frames` takes --no-redact."
        ) from error


@lru_cache(maxsize=1)
def _opened(file: Path, _modified: int) -> Detector:
    return Detector(file)
