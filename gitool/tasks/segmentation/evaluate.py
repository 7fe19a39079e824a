"""Scores of masks, in each image's own pixels. A frame with an empty true mask can never raise Dice."""

from __future__ import annotations

from functools import partial
from typing import Any

import numpy as np

from gitool.contracts import Array, Block, Estimate, Evaluation, Evidence, Metric, Table
from gitool.data.images import read_image
from gitool.data.true_masks import ANY, any_finding, by_class, mask_layers
from gitool.parallel import threaded
from gitool.report.overlays import draw_masks, truth_beside_prediction
from gitool.report.words import metric_name
from gitool.stats.intervals import bootstrap, too_few_groups, weighted_mean
from gitool.tasks.segmentation.measures import UNKNOWN, Overlap, compare_masks

_MEANINGS = {
    "mean_class_dice": "the mean over the classes, each on the frames that hold it",
    "dice": "mean over the frames with a finding",
    "iou": "mean over the frames with a finding",
    "hd95": "how far the outlines lie apart, in pixels; a missed finding counts as the frame's diagonal",
    "pixel_precision": "mean over the frames with a finding; 0 where nothing is predicted",
    "pixel_recall": "mean over the frames with a finding",
    "pixel_accuracy": "mean over the frames with a finding; mostly background",
    "pooled_dice": "all pixels of all frames at once, so large findings count most",
    "pooled_iou": "all pixels of all frames at once, so large findings count most",
    "false_mask_rate": "the share of empty frames in which any pixel is marked",
}
#: The least share of its frame that a true mask of each size covers.
_SIZES = {"small": 0, "medium": 0.02, "large": 0.1}
_PER_CLASS = ("dice", "iou", "hd95", "false_mask_rate")


class _Counts:
    """The overlaps of N frames, for any finding or for one class."""

    def __init__(self, overlaps: list[Overlap], crowded: Array) -> None:
        shared, self.true, self.found, self.pixels, distances = np.array(overlaps, float).T
        self.filled, self.empty = self.true > 0, (self.true == 0) & ~crowded
        union = self.true + self.found - shared
        self.ratios = {
            "dice": (2 * shared, self.true + self.found),
            "iou": (shared, union),
            "pixel_precision": (shared, self.found),
            "pixel_recall": (shared, self.true),
            "pixel_accuracy": (self.pixels - union + shared, self.pixels),
        }
        #: Each frame's value of each metric, or NaN where the frame does not count.
        self.frames = {key: np.where(self.filled, a / b.clip(1), np.nan) for key, (a, b) in self.ratios.items()}
        self.frames |= {"hd95": distances, "false_mask_rate": np.where(self.empty, self.found > 0, np.nan)}

    def estimates(self, evidence: Evidence) -> dict[str, Estimate]:
        pooled = {f"pooled_{key}": np.nan_to_num(self.ratios[key]) for key in ("dice", "iou")}

        def statistic(weights: Array) -> dict[str, Array]:
            found = {key: weighted_mean(weights, values) for key, values in self.frames.items()}
            for key, (top, bottom) in pooled.items():
                found[key] = weights @ top / (weights @ bottom) if self.filled.any() else np.full(len(weights), np.nan)
            return found

        described = {key: Metric(True, (0, 1), self.filled) for key in self.ratios}
        described |= {key: Metric(True, (0, 1), bottom) for key, (_, bottom) in pooled.items()}
        described["hd95"] = Metric(False, (0, np.inf), self.filled)
        described["false_mask_rate"] = Metric(False, (0, 1), self.empty)
        return bootstrap(statistic, evidence.groups, evidence.seed, evidence.resamples, described)


def segmentation(evidence: Evidence) -> Evaluation:
    names = evidence.predictions.mask_classes or ("finding",)
    measured = list(threaded(partial(_measure, evidence), range(len(evidence.samples))))
    crowded = np.array([bool(sample.crowds) for sample in evidence.samples])  # never normal, even with no outline
    overall, *classes = (_Counts(list(column), crowded) for column in zip(*measured, strict=True))
    scores = overall.estimates(evidence)
    headline = ["dice", "iou"]
    if classes:
        by_name = {name: (own, own.estimates(evidence)) for name, own in zip(names, classes, strict=True)}
        scores = {"mean_class_dice": _mean_class_dice(classes, evidence), **scores}
        headline.insert(0 if scores["mean_class_dice"].value is not None else 2, "mean_class_dice")
    else:
        by_name = {names[0]: (overall, scores)}
    per_class: dict[str, dict[str, Any]] = {
        name: {"frames": int(counts.filled.sum()), **{key: own[key] for key in _PER_CLASS}}
        for name, (counts, own) in by_name.items()
    }
    by_size = _by_size(overall, evidence)
    supports = {f"the masks of '{name}'": counts.filled for name, (counts, _) in by_name.items()}
    cautions = too_few_groups(evidence.groups, {**supports, "the empty frames": overall.empty})
    if overall.empty.any():
        headline.append("false_mask_rate")
    else:
        cautions.append("No test frame is normal, so these scores do not say how often healthy tissue is marked.")

    def blocks() -> list[Block]:
        rows = [(metric_name(key), scores[key], meaning) for key, meaning in _MEANINGS.items() if key in scores]
        caption = f"{overall.filled.sum()} frames hold a finding, and {overall.empty.sum()} have an empty true mask."
        tables: list[Block] = [Table(["Metric", "Value (95% interval)", ""], rows, caption)]
        if classes:
            header = ["Class", "Frames", *map(metric_name, _PER_CLASS)]
            caption = "Each class alone. The table above takes all classes together, but for its first row."
            tables.append(Table(header, [(name, *own.values()) for name, own in per_class.items()], caption))
        caption = "By the true mask's size: small is under 2% of the frame, and large is 10% or more."
        tables.append(
            Table(
                ["Size", "Frames", "Dice", "Found"], [(size, *own.values()) for size, own in by_size.items()], caption
            )
        )
        false_share = np.where(overall.filled | (overall.found == 0), np.nan, overall.found / overall.pixels.clip(1))
        show = partial(_show, evidence, overall.frames["dice"])
        return [
            *tables,
            *truth_beside_prediction(overall.frames["dice"], show, "From the worst Dice to the best, in even steps."),
            *truth_beside_prediction(-false_share, show, "False masks on empty frames, the largest first."),
        ]

    facts = {
        "per_mask_class": per_class,
        "by_mask_size": by_size,
        "filled_masks": int(overall.filled.sum()),
        "empty_masks": int(overall.empty.sum()),
    }
    columns = {key: _cells(overall.frames[key]) for key in ("dice", "iou")}
    columns |= {
        "true_pixels": overall.true.astype(int).tolist(),
        "predicted_pixels": overall.found.astype(int).tolist(),
    }
    columns["hd95"] = _cells(overall.frames["hd95"])
    columns |= {f"dice_{name}": _cells(own.frames["dice"]) for name, own in zip(names, classes, strict=False)}
    return Evaluation({**scores, **facts}, blocks, headline, columns, cautions)


def _by_size(counts: _Counts, evidence: Evidence) -> dict[str, dict[str, Any]]:
    """For each size of true mask: its frames, their Dice, and the share in which the prediction touches it."""
    sizes, dice = np.digitize(counts.true / counts.pixels.clip(1), list(_SIZES.values())) - 1, counts.frames["dice"]
    members = {name: counts.filled & (sizes == number) for number, name in enumerate(_SIZES)}
    measures = {"dice": dice, "found": dice > 0}
    columns = {
        f"{name} {key}": np.where(own, values, np.nan)
        for name, own in members.items()
        for key, values in measures.items()
    }

    def statistic(weights: Array) -> dict[str, Array]:
        return {key: weighted_mean(weights, values) for key, values in columns.items()}

    described = {key: Metric(True, (0, 1), np.isfinite(values)) for key, values in columns.items()}
    found = bootstrap(statistic, evidence.groups, evidence.seed, evidence.resamples, described)
    return {
        name: {"frames": int(own.sum()), **{key: found[f"{name} {key}"] for key in measures}}
        for name, own in members.items()
    }


def _cells(values: Array) -> Any:
    return [None if np.isnan(value) else value for value in values.tolist()]


def _mean_class_dice(classes: list[_Counts], evidence: Evidence) -> Estimate:
    present = [own for own in classes if own.filled.any()]
    if not present:
        return Estimate(None, note="these masks have no classes")

    def statistic(weights: Array) -> dict[str, Array]:
        return {"": np.stack([weighted_mean(weights, own.frames["dice"]) for own in present], axis=1)}

    described = {"": Metric(True, (0, 1), np.stack([own.filled for own in present], axis=1))}
    return bootstrap(statistic, evidence.groups, evidence.seed, evidence.resamples, described)[""]


def _predicted(evidence: Evidence, index: int) -> Array:
    found = evidence.predictions
    assert found.masks is not None
    return found.masks[index][None] if found.class_masks is None else found.class_masks[index]


def _measure(evidence: Evidence, index: int) -> list[Overlap]:
    """For any finding and then, where there are several classes, for each."""
    found = _predicted(evidence, index)
    shape = found.shape[1:]
    layers = mask_layers(evidence.samples[index], shape)
    overlaps = [compare_masks(any_finding(layers, shape), found.max(axis=0), layers.ignore)]
    if len(found) > 1 and ANY in layers.planes:
        overlaps += [UNKNOWN] * len(found)
    elif len(found) > 1:
        truth = by_class(layers, evidence.predictions.mask_classes, shape)
        overlaps += [compare_masks(true, own, layers.ignore) for true, own in zip(truth, found, strict=True)]
    return overlaps


def _show(evidence: Evidence, dice: Array, index: int) -> tuple[Array, Array, str]:
    sample, found, names = evidence.samples[index], _predicted(evidence, index), evidence.predictions.mask_classes
    image = read_image(sample.path)
    layers = mask_layers(sample, image.shape)
    true_names = ("finding",) if ANY in layers.planes and len(names) > 1 else names
    truth = by_class(layers, true_names, image.shape)
    verdict = f"Dice {dice[index]:.2f}" if np.isfinite(dice[index]) else f"{found.max(axis=0).mean():.1%} is marked"
    return draw_masks(image, truth, true_names), draw_masks(image, found, names), f"{verdict}\n{sample.path.name}"
