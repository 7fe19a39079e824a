"""The one way to cut a frame into regions, hide some of them, and ask the predictor what is left."""

from __future__ import annotations

from collections.abc import Iterable
from functools import cached_property
from typing import Any

import cv2
import numpy as np

from gitool.contracts import Array, Explanation, Predictor
from gitool.contracts.geometry import Mapping
from gitool.data.field_of_view import find_field_of_view
from gitool.explaining.targets import pin_target
from gitool.parallel import chunks

#: The hue of what is hidden, as factors for red, green and blue. Models react to pure grey, which no tissue is.
BEIGE = (1.15, 0.96, 0.8)
#: The share of it that is the frame's usual colour, which is one for the whole frame.
TRACE = 0.35
#: Frames in each call of the predictor.
BATCH = 32
#: The rim's width, as a share of the frame's side.
RIM = 0.03
#: The side of the frame, in units of CIELAB colour: more gives rounder regions, and less follows colour more closely.
SPREAD = 100
#: The optional key of `Predictor.run` for (B, classes, h, w) class activation maps, whose means are the logits.
CAM = "activation_maps"
#: A quicker model's error, as a share of how much hiding moves the answer, must stay under this.
TOLERANCE = 0.5


class Regions:
    """Nested regions that follow a frame's colours. The black surround and the picture's rim get their own."""

    def __init__(self, frame: Array) -> None:
        from skimage.segmentation import slic

        lab = cielab(frame)
        superpixels = slic(lab, n_segments=300, compactness=0.08, max_num_iter=4, convert2lab=False)
        zones = _zones(frame)
        self._pieces = np.unique(superpixels * 3 + zones, return_inverse=True)[1].reshape(zones.shape)
        # Position counts for less outside the picture, so that few regions are spent on plain black.
        position = (np.indices(zones.shape) / len(zones) - 0.5) * np.where(zones, SPREAD / 3, SPREAD)
        features = [*np.moveaxis(lab, 2, 0), *position, zones * SPREAD]
        centres = np.stack([region_means(self._pieces, feature) for feature in features], axis=1)
        self._merges = _ward(centres, np.bincount(self._pieces.ravel()).astype(float))

    def cut(self, count: int) -> Array:
        """(S, S) labels from 0 for `count` regions, or for as many as the frame has."""
        owner = np.arange(len(self._merges) + 1)
        for kept, merged in self._merges[: max(len(owner) - count, 0)]:
            owner[owner == merged] = kept
        return np.unique(owner, return_inverse=True)[1][self._pieces]


def _ward(centres: Array, areas: Array) -> list[tuple[int, int]]:
    """The merges of Ward's clustering, in order. SciPy's cannot weigh by area, and would keep specks as regions."""
    gone, merges = np.zeros(len(areas), bool), []

    def costs_from(i: int) -> Array:
        costs = ((centres - centres[i]) ** 2).sum(axis=1) * areas * areas[i] / (areas + areas[i])
        costs[gone] = costs[i] = np.inf
        return costs

    costs = np.stack([costs_from(i) for i in range(len(areas))])
    for _ in range(len(areas) - 1):
        i, j = divmod(int(costs.argmin()), len(areas))
        centres[i] = np.average(centres[[i, j]], axis=0, weights=areas[[i, j]])
        areas[i] += areas[j]
        gone[j] = True
        costs[i] = costs[:, i] = costs_from(i)
        costs[j] = costs[:, j] = np.inf
        merges.append((i, j))
    return merges


def _zones(frame: Array) -> Array:
    """0 in the picture, 1 on its rim, 2 in the surround. A surround of a few stray pixels is none."""
    outside = ~find_field_of_view(frame)
    if outside.mean() < 0.005:
        return np.zeros(outside.shape, int)
    depth = cv2.distanceTransform((~outside).astype(np.uint8), cv2.DIST_L2, 3)
    return outside.astype(int) + (depth <= RIM * len(frame))


def cielab(frame: Array) -> Array:
    return cv2.cvtColor(frame.astype(np.float32) / 255, cv2.COLOR_RGB2Lab)


def region_means(labels: Array, values: Array) -> Array:
    """The mean of an (S, S) picture in each region."""
    return np.bincount(labels.ravel(), values.ravel()) / np.bincount(labels.ravel())


def spread(labels: Array, values: Array) -> Array:
    """Share each region's value among its pixels."""
    return (values / np.bincount(labels.ravel()))[labels]


def blurred(frame: Array) -> Array:
    """A frame blurred over half its side."""
    return cv2.blur(frame, (max(len(frame) // 2, 1),) * 2)


def blank(frame: Array) -> Array:
    """A frame with everything hidden: a dull beige, with a trace of its broad brightness and of its usual colour.

    A plain blur or a mean would keep the colour of blood, and black would keep the surround. The traces keep the edges
    of hidden regions faint, so that a model does not take them for something.
    """
    brightness, pixels = blurred(cv2.cvtColor(frame, cv2.COLOR_RGB2GRAY))[..., None], frame[::4, ::4].reshape(-1, 3)
    lit = pixels[pixels.max(axis=1) > 30]
    usual = np.median(lit, axis=0) + 1 if len(lit) else np.ones(3)
    tinted = (brightness * (usual / (usual @ (0.299, 0.587, 0.114)))).clip(max=255)
    return (TRACE * tinted + (1 - TRACE) * (brightness / 2 + 64) * BEIGE).astype(np.uint8)


def hide(frame: Array, shown: Array, fill: Array | None = None) -> Array:
    """A frame with all but the boolean (S, S) `shown` taken from the picture `fill`, by default a dull beige."""
    return cv2.copyTo(frame, shown.astype(np.uint8), blank(frame) if fill is None else fill.copy())


class Probe:
    """Asks a predictor about one target as parts of one frame are hidden, and counts the model calls.

    `frame` is what `Predictor.frame` gave for the untouched image, so that geometry stays fixed. Pixel transforms
    apply after hiding, as part of what is explained.
    """

    def __init__(self, predictor: Predictor, frame: Array, target: str) -> None:
        self.predictor, self.frame, self.name = predictor, frame, target
        untouched = predictor.run(frame[None])
        self.target = pin_target(predictor, untouched, target)
        self.probability = float(self.target.score(untouched)[0])
        self.calls = 1
        self._run = predictor.run

    @cached_property
    def fill(self) -> Array:
        """The frame with everything hidden."""
        return blank(self.frame)

    @cached_property
    def baseline(self) -> float:
        """The score with everything hidden."""
        return float(self.score([self.fill])[0])

    def link(self, scores: Array) -> Array:
        """Probabilities as log-odds, which nearly add up even where the model is sure. Other scores stay the same."""
        if not self.target.is_probability:
            return scores
        scores = np.clip(scores, 1e-6, 1 - 1e-6)
        return np.log(scores / (1 - scores))

    def speed_up(self) -> None:
        """From now on ask the predictor's `quick` copy, if it has one that agrees with it on this frame.

        That takes 11 calls. `probability` and `baseline` stay those of the predictor itself.
        """
        quick = getattr(self.predictor, "quick", None)
        if quick is None:
            return
        rows, columns = np.indices(self.frame.shape[:2]) * 8 // len(self.frame)
        halves: list[Any] = [rows < 4, rows >= 4, (rows + columns) % 2 == 0, (rows // 2 + columns // 2) % 2 == 1]
        frames = [hide(self.frame, shown, self.fill) for shown in halves]
        expected = self.link(np.r_[self.probability, self.baseline, self.score(frames)])
        self._run = quick.run
        errors = self.link(self.score([self.frame, self.fill, *frames])) - expected
        # An offset matters less than noise, since it cancels between a coalition and its complement.
        if not max(errors.std(), abs(errors.mean()) / 4) <= TOLERANCE * expected.std():
            self._run = self.predictor.run

    def score(self, frames: Iterable[Array]) -> Array:
        """The target's score for each of any number of frames."""
        return self._answers(frames)[0]

    def ask(self, labels: Array, shown: Array) -> Array:
        """The score for each row of the boolean (N, regions) `shown`, with the other regions hidden."""
        return self.observe(labels, shown)[0]

    def observe(self, labels: Array, shown: Array) -> tuple[Array, list[Array]]:
        """As `ask`, and each row's class activation maps if the predictor gives any."""
        return self._answers(hide(self.frame, row.take(labels), self.fill) for row in shown)

    def _answers(self, frames: Iterable[Array]) -> tuple[Array, list[Array]]:
        scores, maps = [np.empty(0)], list[Array]()
        for batch in chunks(frames, BATCH):
            outputs = self._run(np.stack(batch))
            scores.append(self.target.score(outputs))
            maps.extend(outputs.get(CAM, ()))
            self.calls += len(batch)
        return np.concatenate(scores), maps

    def explanation(self, values: Array, mapping: Mapping, signed: bool = True, **details: Any) -> Explanation:
        """Carry an (S, S) map back to the original image, keeping the sums of its positive and negative parts."""
        carried = np.zeros(mapping.source, np.float32)
        for part in (values.clip(min=0), values.clip(max=0)):
            if total := part.sum():
                warped = mapping.inverse.warp((part / total).astype(np.float32))
                kept = warped.sum(dtype=float)  # 0 if an image of a few pixels samples none of this part
                carried += warped * (total / kept) if kept else total / carried.size
        if self.target.box is not None:
            details["box"] = mapping.inverse.boxes(self.target.box)[0].tolist()
        details = {"model_calls": self.calls, **details}
        return Explanation(carried, self.name, self.probability, signed, details, self.target.is_probability)
