"""Explains a sample of held-out frames, and scores the maps beside a random one."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from contextlib import suppress
from itertools import count
from typing import Any

import numpy as np

from gitool.contracts import (
    Array,
    Caution,
    Chart,
    Estimate,
    Evaluation,
    Evidence,
    Explainer,
    Metric,
    Predictor,
    Sample,
    Table,
)
from gitool.data.field_of_view import find_field_of_view
from gitool.data.images import read_image
from gitool.data.true_masks import evidence_for, mask_layers
from gitool.errors import AbsentTargetError, InputError
from gitool.explaining.faithfulness.measures import FILLS, Curves, area, pointing, share, share_outside, similarity
from gitool.explaining.regions import Probe
from gitool.explaining.targets import choose_target
from gitool.progress import log, track
from gitool.report.figures import new_figure
from gitool.stats.intervals import bootstrap, weighted_mean

RANDOM = "random"
_ROWS = {
    "insertion_grey": "Insertion area, grey fill (higher is better)",
    "deletion_grey": "Deletion area, grey fill (lower is better)",
    "gain_grey": "Insertion minus deletion, grey fill",
    "insertion_blur": "Insertion area, blurred fill",
    "deletion_blur": "Deletion area, blurred fill",
    "gain_blur": "Insertion minus deletion, blurred fill",
    "pointing_game": "Top of the map is in the true mask",
    "inside_mask": "Positive attribution in the true mask",
    "outside_field_of_view": "Attribution outside the field of view",
    "randomised_similarity": "Rank correlation with the map of a model with random weights (near 0 is better)",
}

#: By method, then by measure: a number, or a curve.
Measures = dict[str, dict[str, Any]]


def evaluate(
    evidence: Evidence, *, methods: Sequence[Explainer], frames: int, steps: int, sanity: bool = True
) -> Evaluation:
    explainers: dict[str, Explainer] = {}
    for method in methods:
        names = (method.use if n == 1 else f"{method.use}-{n}" for n in count(1))
        explainers[next(name for name in names if name not in (*explainers, RANDOM))] = method
    measured: dict[int, Measures] = {}
    failures: Counter[str] = Counter()
    randomised: dict[int, Predictor | None] = {}
    for index in track(_choose(evidence.samples, frames, evidence.seed), "Scoring explanations"):
        sample, predictor = evidence.samples[index], evidence.predictors[index]
        if id(predictor) not in randomised:
            randomised[id(predictor)] = _randomised(predictor, evidence.seed) if sanity else None
        try:
            twin = randomised[id(predictor)]
            measured[index] = _measure(predictor, twin, sample, explainers, steps, evidence.seed, index)
        except InputError as error:  # it must not cost a trained model its report
            failures[str(error)] += 1
    cautions = [Caution(f"Frames not scored: {number}. {reason}") for reason, number in failures.items()]
    for caution in cautions:
        log.warning("Faithfulness: %s", caution.text)
    if not measured:
        return Evaluation({"faithfulness": {"frames": 0}}, cautions)

    rows, groups = list(measured.values()), evidence.groups[list(measured)]
    scores = {name: _estimates([row[name] for row in rows], groups, evidence.seed) for name in (*explainers, RANDOM)}
    with_masks = sum("inside_mask" in row[RANDOM] for row in rows)
    caption = (
        f"Explanations of the predictions for {len(rows)} frames, with 95% intervals. "
        f"Agreement with true masks is over the {with_masks} of them that have one and are predicted rightly."
    )
    table = [[title, *(scores[name][key] for name in scores)] for key, title in _ROWS.items()]
    metrics = {"faithfulness": {"frames": len(rows), "frames_with_masks": with_masks, **scores}}
    return Evaluation(metrics, lambda: [*cautions, Table(["Measure", *scores], table, caption), _chart(rows)])


def _randomised(predictor: Predictor, seed: int) -> Predictor | None:
    """None for a model whose weights are out of reach, such as an imported ONNX graph."""
    with suppress(InputError):
        return predictor.randomised(seed) if hasattr(predictor, "randomised") else None
    return None


def _choose(samples: Sequence[Sample], frames: int, seed: int) -> list[int]:
    """Draw frames from each class in turn."""
    seen: Counter[str | None] = Counter()
    turns = {}
    for index in np.random.default_rng(seed).permutation(len(samples)).tolist():
        turns[index] = seen[samples[index].label]
        seen[samples[index].label] += 1
    return sorted(sorted(turns, key=turns.__getitem__)[:frames])


def _measure(
    predictor: Predictor,
    randomised: Predictor | None,
    sample: Sample,
    explainers: Mapping[str, Explainer],
    steps: int,
    seed: int,
    index: int,
) -> Measures:
    rgb = read_image(sample.path)
    target = choose_target(predictor, rgb, None)
    frame, mapping = predictor.frame(rgb)
    probe = Probe(predictor, frame, target)
    maps = {name: explainer.build()(predictor, rgb, target, seed).values for name, explainer in explainers.items()}
    found: Measures = defaultdict(dict)
    if randomised:
        with suppress(AbsentTargetError):  # a detector with random weights may propose no box
            for name, explainer in explainers.items():
                unlearnt = explainer.build()(randomised, rgb, target, seed).values
                found[name]["randomised_similarity"] = similarity(maps[name], unlearnt)
    maps[RANDOM] = np.ones(rgb.shape[:2])  # what a random map's shares come to on average
    for fill in FILLS:
        curves = Curves(probe, mapping, FILLS[fill], steps, seed + index)
        for name, values in maps.items():
            found[name][fill] = curves.of(None if name == RANDOM else values)
            insertion, deletion = map(area, found[name][fill])
            found[name] |= {f"insertion_{fill}": insertion, f"deletion_{fill}": deletion}
            found[name][f"gain_{fill}"] = insertion - deletion
    # A mask marks the evidence for the frame's own label, and says nothing about another class.
    comparable = target in (sample.labels or [sample.label]) or sample.label is None or target not in predictor.classes
    layers = mask_layers(sample, rgb.shape)
    mask, view = evidence_for(layers, target, rgb.shape) & comparable, find_field_of_view(rgb)
    counted = np.ones_like(mask) if layers.ignore is None else ~layers.ignore
    for name, values in maps.items():
        found[name]["outside_field_of_view"] = share_outside(values, view)
        if mask.any():
            known, inside = values[counted], mask[counted]
            found[name] |= {"pointing_game": pointing(known, inside), "inside_mask": share(known, inside)}
    return found


def _estimates(rows: Sequence[Mapping[str, Any]], groups: Array, seed: int) -> dict[str, Estimate]:
    columns = {key: np.array([row.get(key, np.nan) for row in rows]) for key in _ROWS}
    described = {
        key: Metric(bounds=(-1, 1) if key.startswith(("gain", "randomised")) else (0, 1), support=np.isfinite(values))
        for key, values in columns.items()
    }

    def statistic(weights: Array) -> dict[str, Array]:
        return {key: weighted_mean(weights, values) for key, values in columns.items()}

    return bootstrap(statistic, groups, seed, metrics=described)


def _chart(rows: Sequence[Measures]) -> Chart:
    figure, axes = new_figure(8.4, 3.2, columns=2)
    for name in rows[0]:
        curves = np.mean([[row[name][fill] for fill in FILLS] for row in rows], axis=(0, 1))
        style = {"color": "grey", "linestyle": "--"} if name == RANDOM else {}
        for panel, curve in zip(axes, curves, strict=True):
            panel.plot(np.linspace(0, 1, len(curve)), curve, label=name, **style)
    for panel, title, verb in zip(axes, ("Insertion", "Deletion"), ("shown", "hidden"), strict=True):
        panel.set(title=title, xlabel=f"Share of the frame {verb}, best first", ylabel="Score", ylim=(0, 1.02))
    axes[0].legend(frameon=False)
    return Chart("faithfulness", figure, "Means over frames and both fills. A faithful map rises, and falls, early.")
