"""Candidate boxes, suppressed by the model and cut at a score that is chosen on validation data."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from gitool.contracts import (
    Array,
    Batch,
    Box,
    Boxes,
    Evidence,
    Frame,
    Listing,
    Predictions,
    Sample,
    StoredFrames,
    Target,
    TaskContext,
    TaskHandler,
    Validation,
)
from gitool.data.boxes import box_array, box_iou, in_crowd, match
from gitool.errors import AbsentTargetError
from gitool.progress import log
from gitool.tasks.detection.coco import write_coco

if TYPE_CHECKING:
    from gitool.contracts import geometry

DEFAULT_THRESHOLD = 0.25
_TARGET = re.compile(r"box:[1-9][0-9]{0,5}")


def box_threshold(predicted: Sequence[Boxes], truth: Sequence[Array], crowds: Sequence[Array] = ()) -> float | None:
    """The score threshold with the best F1 at an IoU of 0.5, or None if no box is right."""
    hits = np.concatenate([match(boxes, true)[0] > 0 for boxes, true in zip(predicted, truth, strict=True)])
    if not hits.any():
        return None
    scores = np.concatenate([boxes.scores for boxes in predicted])
    if any(map(len, crowds)):
        inside = np.concatenate([in_crowd(boxes, regions)[0] for boxes, regions in zip(predicted, crowds, strict=True)])
        scores, hits = scores[hits | ~inside], hits[hits | ~inside]
    order = np.argsort(-scores, kind="stable")
    f1 = 2 * np.cumsum(hits[order]) / (np.arange(1, len(order) + 1) + sum(map(len, truth)))
    return float(scores[order][np.argmax(f1)])


def hide_crowds(image: Array, crowds: Array, boxes: Array) -> Array:
    """Paint over the crowds, less any true box in them, so that no detector learns their findings as background."""
    hidden = np.zeros(image.shape[:2], bool)
    for corners, hide in ((crowds, True), (boxes, False)):
        for x0, y0, x1, y1 in np.c_[np.floor(corners[:, :2]), np.ceil(corners[:, 2:4])].clip(0).astype(int):
            hidden[y0:y1, x0:x1] = hide
    return np.where(hidden[..., None], image.mean(axis=(0, 1)).astype(image.dtype), image)


class DetectionHandler(TaskHandler):
    key = "boxes"
    marks_places = True

    def __init__(self, context: TaskContext) -> None:
        super().__init__(context)
        self.names = context.task.box_classes
        self.threshold = float(np.mean([own.get("box_threshold", DEFAULT_THRESHOLD) for own in self.calibrations]))

    def strata(self, samples: Sequence[Sample]) -> list[str]:
        return ["with a finding" if sample.boxes or sample.crowds else "empty" for sample in samples]

    def shape(self) -> tuple[int | None, ...]:
        return None, 4 + len(self.names)

    def load(self, frames: StoredFrames) -> Callable[[int, Frame], Frame]:
        def annotate(index: int, frame: Frame) -> Frame:
            if (known := frames.samples[index].boxes) is None:
                return frame
            boxes = box_array(known, self.names)
            boxes[:, :4] = frames.mapping(index).boxes(boxes[:, :4])
            if crowds := frames.samples[index].crowds:
                regions = frames.mapping(index).boxes(box_array(crowds, self.names)[:, :4])
                frame = replace(frame, image=hide_crowds(frame.image, regions, boxes))
            return replace(frame, boxes=boxes[(boxes[:, 2:4] > boxes[:, :2]).all(axis=1)])

        return annotate

    def collate(self, batch: Batch, frames: Sequence[Frame]) -> Batch:
        import torch

        arrays = [np.zeros((0, 5)) if frame.boxes is None else frame.boxes for frame in frames]
        device = batch.images.device
        return replace(batch, boxes=[torch.as_tensor(own, dtype=torch.float32, device=device) for own in arrays])

    def separate(self, batch: Batch, frames: Sequence[Frame]) -> Sequence[Frame]:
        return [replace(frame, boxes=own.cpu().numpy()) for frame, own in zip(frames, batch.boxes or (), strict=True)]

    def calibrate(self, validation: Validation) -> dict[str, Any]:
        if not validation.samples:
            return {}
        found = [self._in_image(*pair) for pair in zip(validation.outputs, validation.mappings, strict=True)]
        truth = [box_array(sample.boxes or (), self.names) for sample in validation.samples]
        threshold = box_threshold(found, truth, [box_array(sample.crowds, self.names) for sample in validation.samples])
        if threshold is None:
            log.warning(f"No box was right on validation data, so the score threshold stays {DEFAULT_THRESHOLD}.")
        return {"box_threshold": threshold or DEFAULT_THRESHOLD}

    def _suppress(self, candidates: Array) -> Boxes:
        assert self.model is not None
        return self.model.suppress(candidates)

    def _in_image(self, candidates: Array, mapping: geometry.Mapping) -> Boxes:
        boxes = self._suppress(candidates)
        return replace(boxes, corners=mapping.inverse.boxes(boxes.corners))

    def decode(self, outputs: Mapping[str, Array], mapping: geometry.Mapping) -> dict[str, Any]:
        return self._fields(self._in_image(outputs["boxes"], mapping), self.threshold)

    def _fields(self, boxes: Boxes, threshold: float) -> dict[str, Any]:
        return {"box_classes": self.names, "all_boxes": [boxes], "boxes": [boxes.above(threshold)]}

    def combine(self, handlers: Sequence[DetectionHandler], answers: Sequence[Predictions]) -> dict[str, Any]:
        assert self.model is not None
        sets = [answer.all_boxes[0] for answer in answers if answer.all_boxes]
        boxes = sets[0] if len(sets) == 1 else self.model.fuse(sets)
        return self._fields(boxes, float(np.mean([handler.threshold for handler in handlers])))

    def findings(self, answer: Predictions) -> dict[str, float]:
        return self._surest(_boxes(answer))

    def candidates(self, answer: Predictions) -> dict[str, float]:
        assert answer.all_boxes is not None
        return self._surest(answer.all_boxes[0])

    def _surest(self, boxes: Boxes) -> dict[str, float]:
        """The best score of each class."""
        return {self.names[boxes.labels[index]]: float(boxes.scores[index]) for index in np.argsort(boxes.scores)}

    def predicted(self, answer: Predictions) -> str | None:
        found = self.findings(answer)
        return max(found, key=found.__getitem__, default=None)

    def is_sure(self, answer: Predictions) -> bool:
        """Only of there being nothing: a box must follow the tissue from frame to frame."""
        return max(self.candidates(answer).values(), default=0.0) < min(self.SURE, self.threshold / 100)

    def compare(self, one: Predictions, other: Predictions) -> tuple[bool, float]:
        """Each box must have one of its class on the other side, at an IoU of 0.7, if only just under the threshold."""

        def covered(answer: Predictions, by: Predictions) -> bool:
            assert by.all_boxes is not None
            ours, theirs = _boxes(answer), by.all_boxes[0].above(0.8 * self.threshold)
            alike = (box_iou(ours.corners, theirs.corners) >= 0.7) & (ours.labels[:, None] == theirs.labels)
            return bool(alike.any(axis=1).all())

        return covered(one, other) and covered(other, one), super().compare(one, other)[1]

    def column_names(self) -> list[str]:
        return ["boxes", "box_score", "width", "height"]

    def cells(self, answer: Predictions, shape: tuple[int, ...]) -> list[Any]:
        boxes = _boxes(answer)
        return [len(boxes), round(float(boxes.scores.max(initial=0)), 5), shape[1], shape[0]]

    def table_names(self) -> dict[str, list[str]]:
        return {"boxes.csv": ["label", "score", "x0", "y0", "x1", "y1"]}

    def rows(self, answer: Predictions) -> Iterable[tuple[str, list[Any]]]:
        boxes = _boxes(answer)
        for corners, score, label in zip(boxes.corners.tolist(), boxes.scores.tolist(), boxes.labels, strict=True):
            yield "boxes.csv", [self.names[label], round(score, 5), *(round(corner, 2) for corner in corners)]

    def finish_files(self, table: Path, folder: Callable[[str], Path]) -> None:
        write_coco(folder("boxes.json"), table, folder("boxes.csv"), self.names)

    def draw(self, rgb: Array, answer: Predictions) -> Array:
        from gitool.report.overlays import draw

        return draw(rgb, None, _boxes(answer), self.names)

    def target_names(self) -> list[str]:
        return ["box:1"]

    def name_target(self, asked: str) -> str | None:
        return asked.casefold() if _TARGET.fullmatch(asked.casefold()) else None

    def ranked_targets(self, outputs: Mapping[str, Array]) -> list[str]:
        return [f"box:{number + 1}" for number in range(max(len(self._suppress(outputs["boxes"][0])), 1))]

    def target(self, untouched: Mapping[str, Array], name: str) -> Target:
        """The best product of class score and overlap among the candidates, as in D-RISE (Petsiuk et al., 2021)."""
        candidates, number = untouched["boxes"][0], int(name.removeprefix("box:"))
        boxes = self._suppress(candidates)
        if number > len(boxes):
            hint = f"Choose from box:1 to box:{len(boxes)}." if len(boxes) else "Choose a frame in which it finds one."
            raise AbsentTargetError(f"The model proposes no {name} in this frame. {hint}")
        chosen = np.argsort(-boxes.scores, kind="stable")[number - 1]
        corners, column = boxes.corners[chosen], 4 + int(boxes.labels[chosen])

        def best(among: Array, box: Array) -> tuple[int, float]:
            overlaps = box_iou(among, box[None])[:, 0]
            index = int(np.argmax(overlaps * among[:, column]))
            return index, overlaps[index]

        # Suppression may clip or merge boxes. Following the candidate itself makes the untouched score the box's own.
        anchor = candidates[best(candidates, corners)[0], :4]

        def weigh(among: Array) -> Array:
            index, overlap = best(among, anchor)
            weights = np.zeros_like(among)
            weights[index, column] = overlap
            return weights

        return Target("boxes", weigh, corners, key=self.key)

    def examples(self, evidence: Evidence, count: int) -> list[int]:
        return list(islice((index for index, own in enumerate(evidence.predictions.boxes or ()) if len(own)), count))

    def names_in(self, listing: Listing) -> tuple[str, ...]:
        return listing.box_classes

    def renamed(self, listing: Listing, names: Mapping[str, str]) -> Listing:
        def moved(boxes: Sequence[Box]) -> tuple[Box, ...]:
            named = (box._replace(label=names.get(box.label, box.label)) for box in boxes)
            return tuple(box for box in named if box.label)

        def renamed(sample: Sample) -> Sample:
            if sample.boxes is None:
                return sample
            return replace(sample, boxes=moved(sample.boxes), crowds=moved(sample.crowds))

        return replace(listing, samples=list(map(renamed, listing.samples)))


def _boxes(answer: Predictions) -> Boxes:
    assert answer.boxes is not None
    return answer.boxes[0]
