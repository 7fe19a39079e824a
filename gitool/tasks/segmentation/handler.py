"""A sigmoid for each pixel and class, cut where the model says."""

from __future__ import annotations

import math
import zlib
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from itertools import islice
from typing import TYPE_CHECKING, Any

import numpy as np

from gitool.contracts import (
    Array,
    Batch,
    Deferred,
    Evidence,
    Frame,
    Listing,
    Mask,
    Model,
    Predictions,
    Sample,
    StoredFrames,
    Target,
    TaskContext,
    TaskHandler,
)
from gitool.data.images import image_size
from gitool.data.packed import PackedMask
from gitool.data.true_masks import mask_layers, true_mask
from gitool.files import safe_name
from gitool.parallel import threaded
from gitool.tasks.segmentation import truth

if TYPE_CHECKING:
    from torch import Tensor

    from gitool.contracts import geometry

#: The target that explains the mask of any finding. `mask:NAME` explains that of one class.
MASK = "mask"


class SegmentationHandler(TaskHandler):
    key = "masks"
    marks_places = True

    def __init__(self, context: TaskContext) -> None:
        super().__init__(context)
        self.names = context.task.mask_classes or ("finding",)
        self._planes = len(self.names)
        self._cut = self.model.mask_cut() if isinstance(self.model, Model) else 0.5

    def strata(self, samples: Sequence[Sample]) -> list[str]:
        """Each frame goes by its rarest class, or is empty."""

        def shown(sample: Sample) -> list[str]:
            if sample.mask in (None, "empty"):
                return []
            shape = image_size(sample.path)
            if len(self.names) == 1:
                return ["with a finding"] if true_mask(sample, shape).any() else []
            return [name for name, plane in mask_layers(sample, shape).planes.items() if plane.any()]

        found = list(threaded(shown, samples))
        counts = dict(zip(*np.unique([name for own in found for name in own], return_counts=True), strict=True))
        return [min(own, key=counts.__getitem__, default="empty") for own in found]

    def shape(self) -> tuple[int | None, ...]:
        return len(self.names), self.task.image_size, self.task.image_size

    def load(self, frames: StoredFrames) -> Callable[[int, Frame], Frame]:
        planes = truth.load_planes(frames, self.task)
        self._planes = len(planes[0])

        def annotate(index: int, frame: Frame) -> Frame:
            if frames.samples[index].mask is None:
                return frame
            return truth.with_planes(frame, planes[index], len(self.names))

        return annotate

    def collate(self, batch: Batch, frames: Sequence[Frame]) -> Batch:
        import torch

        stack, known = truth.stack_planes(frames, len(self.names), self._planes)
        device = batch.images.device
        masks, has_mask = torch.as_tensor(stack, device=device).float(), torch.tensor(known, device=device)
        return replace(batch, masks=masks, has_mask=has_mask)

    def separate(self, batch: Batch, frames: Sequence[Frame]) -> Sequence[Frame]:
        assert batch.masks is not None and batch.has_mask is not None
        parts = zip(frames, (batch.masks > 0.5).cpu().numpy(), batch.has_mask.tolist(), strict=True)
        return [truth.with_planes(frame, own, len(self.names)) if known else frame for frame, own, known in parts]

    def follow(self, before: Frame, after: Frame, again: Callable[[Frame], Frame]) -> Frame:
        if before.planes is None:
            return after
        return truth.with_planes(after, truth.moved_planes(before, after, again), len(self.names))

    def for_loss(self, batch: Batch) -> Batch:
        count = len(self.names)
        if batch.masks is None or batch.masks.shape[1] == count:
            return batch
        return replace(batch, masks=batch.masks[:, :count], ignore=batch.masks[:, count:] > 0.5)

    def validation_step(self, output: Tensor, batch: Batch) -> tuple[float, int]:
        from gitool.nn import mask_loss

        return mask_loss(output, batch).item(), len(output)

    def validation_scores(self, steps: Sequence[tuple[float, int]]) -> dict[str, float]:
        losses, sizes = zip(*steps, strict=True)
        return {"loss": float(np.average(losses, weights=sizes))}

    def activate(self, output: Array, calibration: Mapping[str, Any]) -> dict[str, Array]:
        shifted = output - math.log(self._cut / (1 - self._cut))  # so that the cut is at one half from here on
        probabilities = (1 + np.tanh(shifted / 2)) / 2  # the sigmoid, without overflow
        return {"class_masks": probabilities, "masks": probabilities.max(axis=1)}

    def decode(self, outputs: Mapping[str, Array], mapping: geometry.Mapping) -> dict[str, Any]:
        small = np.rint(outputs["class_masks"] * 255).astype(np.uint8)
        shape, held = small.shape, zlib.compress(small.tobytes(), 1)  # a test set's answers are all held at once

        def planes(_: int) -> Array:
            levels = np.frombuffer(zlib.decompress(held), np.uint8).reshape(shape)
            return np.stack([mapping.inverse.warp(plane) > 127 for plane in levels])

        return self._fields(Deferred(planes, 1), outputs["class_masks"].max(axis=(1, 2))[None])

    def _fields(self, planes: Sequence[Array], scores: Array) -> dict[str, Any]:
        return {"mask_classes": self.names, "class_masks": planes, "mask_scores": scores}

    def agrees_with(self, other: TaskHandler) -> bool:
        return other.names == self.names or len(other.names) == len(self.names) == 1

    def combine(self, handlers: Sequence[Any], answers: Sequence[Predictions]) -> dict[str, Any]:
        votes: Array = np.asarray(np.sum([_planes(answer) for answer in answers], axis=0, dtype=np.uint16))
        scores = np.mean([answer.mask_scores for answer in answers], axis=0)  # type: ignore[arg-type]
        return self._fields([votes * 2 >= len(answers)], scores)

    def findings(self, answer: Predictions) -> dict[str, float]:
        assert answer.mask_scores is not None
        found = zip(self.names, _planes(answer), answer.mask_scores[0].tolist(), strict=True)
        return {name: score for name, plane, score in found if score > 0.5 and plane.any()}

    def candidates(self, answer: Predictions) -> dict[str, float]:
        assert answer.mask_scores is not None
        return dict(zip(self.names, answer.mask_scores[0].tolist(), strict=True))

    def suspicion(self, answer: Predictions) -> float:
        assert answer.mask_scores is not None
        return float(answer.mask_scores.max())

    def predicted(self, answer: Predictions) -> str | None:
        return ";".join(self.findings(answer)) or None

    def is_sure(self, answer: Predictions) -> bool:
        """Only of there being nothing: a mask must follow the tissue from frame to frame."""
        return self.suspicion(answer) < self.SURE

    def compare(self, one: Predictions, other: Predictions) -> tuple[bool, float]:
        """Masks are the same at a Dice of 0.9, or if they differ in under a thousandth of the frame."""
        same, drift = super().compare(one, other)
        before, after = _planes(one), _planes(other)
        allowed = max(0.1 * (np.count_nonzero(before) + np.count_nonzero(after)), before[0].size / 1000)
        return same and bool(np.count_nonzero(before != after) <= allowed), drift

    def column_names(self) -> list[str]:
        by_class = [f"area_{name}" for name in self.names] if len(self.names) > 1 else []
        return ["mask_area", "mask_score", *by_class]

    def cells(self, answer: Predictions, shape: tuple[int, ...]) -> list[Any]:
        planes = _planes(answer)
        by_class = [np.count_nonzero(plane) / plane.size for plane in planes]
        if len(planes) == 1:
            return [by_class[0], self.suspicion(answer)]
        return [float(planes.max(axis=0).mean()), self.suspicion(answer), *by_class]

    def pictures(self, answer: Predictions) -> dict[str, Array]:
        planes = _planes(answer)
        found = {"masks": planes.max(axis=0)}
        if len(planes) > 1:
            for number, (name, plane) in enumerate(zip(self.names, planes, strict=True), 1):
                found[f"class-masks/{number}-{safe_name(name)}"] = plane
        return {folder: mask.astype(np.uint8) * 255 for folder, mask in found.items()}

    def draw(self, rgb: Array, answer: Predictions) -> Array:
        from gitool.report.overlays import draw_masks

        return draw_masks(rgb, _planes(answer), self.names)

    def target_names(self) -> list[str]:
        return [MASK, *(f"{MASK}:{name}" for name in self.names)]

    def ranked_targets(self, outputs: Mapping[str, Array]) -> list[str]:
        if len(self.names) == 1:
            return [MASK]
        peaks = outputs["class_masks"][0].max(axis=(1, 2))
        return [f"{MASK}:{self.names[index]}" for index in np.argsort(-peaks, kind="stable")]

    def target(self, untouched: Mapping[str, Array], name: str) -> Target:
        """The mean probability inside the predicted mask or, where that is empty, in its likeliest part."""
        output = "class_masks" if "class_masks" in untouched else "masks"
        probabilities = untouched[output][0]
        if name != MASK:
            probabilities = probabilities * (np.array(self.names) == name.removeprefix(f"{MASK}:"))[:, None, None]
        inside = probabilities >= (0.5 if probabilities.max() >= 0.5 else probabilities.max() / 2)
        weights = inside / inside.sum()
        return Target(output, lambda _: weights, key=self.key)

    def examples(self, evidence: Evidence, count: int) -> list[int]:
        return list(islice((index for index, mask in enumerate(evidence.predictions.masks or ()) if mask.any()), count))

    def method(self) -> str:
        names = ", ".join(self.names)
        return f"Masks ({names}) were cut at a probability of {self._cut:g}, and scored at each image's own size."

    def names_in(self, listing: Listing) -> tuple[str, ...]:
        """Between one class and one class, or with plain masks, there is nothing to match."""
        has_classes = any(isinstance(sample.mask, Mask) for sample in listing.samples)
        return listing.mask_classes if has_classes and max(len(listing.mask_classes), len(self.names)) > 1 else ()

    def renamed(self, listing: Listing, names: Mapping[str, str]) -> Listing:
        if not names:
            return listing
        samples = [
            replace(sample, mask=truth.RenamedMask(sample.mask, names)) if isinstance(sample.mask, Mask) else sample
            for sample in listing.samples
        ]
        return replace(listing, samples=samples)

    def keep_truth(self, kept: Sample, sample: Sample, answer: Predictions) -> Sample:
        if sample.mask is None:
            return kept
        return replace(kept, mask=PackedMask.of(mask_layers(sample, _planes(answer).shape[1:])))


def _planes(answer: Predictions) -> Array:
    assert answer.class_masks is not None
    return answer.class_masks[0]
