"""Shortcut probes: how well the label is predicted from things that are not the finding."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from gitool.auditing.survey import Survey, surrounds_after
from gitool.contracts import Array, Block, Caution, Estimate, Geometry, Metric, Sample, Table
from gitool.parallel import threaded
from gitool.stats.intervals import bootstrap, weighted_mean

#: Probes see at most this many frames, and each learns from no more than about this many, shared between the classes.
MOST_FRAMES, TRAINING_FRAMES = 20_000, 3000
#: A shortcut's whole interval lies at least this share of the way from chance to a perfect score.
MARGIN = 0.1
#: Outlines within a quarter of a cell, or 1% of the frame's width, differ only by rounding to pixels.
ROUNDING = 64
UNSURE = "no better than chance could do on so few groups"


class Probe(NamedTuple):
    sees: str
    advice: str


PROBES = {
    "outline": Probe("the outline of the picture", "`transforms: [field-of-view]` gives every frame the same one."),
    "margins": Probe("what lies outside the picture", "`transforms: [field-of-view]` drops it."),
    "file": Probe(
        "the file's size and resolution",
        "Size follows detail too, but check whether the classes were recorded or compressed differently.",
    ),
    "source": Probe("the source", "`split: {hold_out: source}` tests on sources that the model has not seen."),
}


def probe_shortcuts(
    samples: Sequence[Sample],
    survey: Survey,
    groups: Array,
    partitions: Sequence[tuple[Array, Array]],
    seed: int = 0,
    *,
    geometry: Sequence[Geometry] = (),
) -> dict[str, Estimate]:
    """Each probe's balanced accuracy, pooled over the test frames of (train, test) pairs of indices.

    The outline and the margins are those left after `geometry`. Unlabelled and unreadable frames are passed over.
    """
    known = probed_frames(samples, survey)
    classes, labels = np.unique([str(samples[i].label) for i in known], return_inverse=True)
    pairs = [[np.flatnonzero(np.isin(known, indices)) for indices in pair] for pair in partitions]
    rng = np.random.default_rng(seed)
    fits = [(_thinned(train, labels, rng), test) for train, test in pairs if len(train) and len(test)]
    if len(classes) < 2 or not fits:
        return {}
    tested = np.concatenate([test for _, test in fits])

    def score(features: Array) -> Estimate:
        guesses = threaded(lambda fit: _guess(features[fit[0]], labels[fit[0]], features[fit[1]], seed), fits)
        return _balanced_accuracy(labels[tested], np.concatenate(list(guesses)), groups[known[tested]], seed)

    return {name: score(features) for name, features in _features(samples, survey, known, geometry).items()}


def probed_frames(samples: Sequence[Sample], survey: Survey) -> Array:
    """The labelled frames that can be read or, of more than `MOST_FRAMES`, an even share of each class."""
    known = np.array([i for i in survey.readable if samples[i].label is not None], int)
    if len(known) <= MOST_FRAMES:
        return known
    known = known[np.argsort(survey.facts["pixels"][known], kind="stable")]  # at random, whatever their order
    labels = np.unique([str(samples[i].label) for i in known], return_inverse=True)[1]
    by_class = np.argsort(labels, kind="stable")
    turns = np.arange(len(known)) - np.searchsorted(labels[by_class], labels[by_class])
    return np.sort(known[by_class[np.argsort(turns, kind="stable")[:MOST_FRAMES]]])


def _features(
    samples: Sequence[Sample], survey: Survey, known: Array, geometry: Sequence[Geometry]
) -> dict[str, Array]:
    if geometry:
        surround = surrounds_after(geometry, [samples[i].path for i in known], [survey.digests[i] for i in known])
    else:
        surround = survey.details("surround", known)
    size, weight = survey.facts["size"][known], survey.facts["bytes"][known]
    features = {name: surround[name].reshape(len(known), -1) for name in ("outline", "margins")}
    usual = np.median(features["outline"], axis=0).astype(np.float32)
    features["outline"] = np.where(np.abs(features["outline"] - usual) > ROUNDING, features["outline"], usual)
    features["file"] = np.log(np.column_stack([size, size[:, 0] / size[:, 1], weight, weight / size.prod(axis=1)]))
    sources, source = np.unique([samples[i].source or "" for i in known], return_inverse=True)
    if len(sources) > 1:
        features["source"] = source[:, None]
    return features


def _thinned(train: Array, labels: Array, rng: np.random.Generator) -> Array:
    shuffled, classes = rng.permutation(train), np.unique(labels[train])
    most = max(TRAINING_FRAMES // len(classes), 20)
    return np.concatenate([shuffled[labels[shuffled] == label][:most] for label in classes])


def _guess(features: Array, labels: Array, unseen: Array, seed: int) -> Array:
    from sklearn.ensemble import ExtraTreesClassifier

    if not (varies := np.ptp(features, axis=0) > 0).any():
        return np.full(len(unseen), labels.min())
    forest = ExtraTreesClassifier(30, min_samples_leaf=3, class_weight="balanced", random_state=seed)
    return forest.fit(features[:, varies], labels).predict(unseen[:, varies])


def _balanced_accuracy(labels: Array, guesses: Array, groups: Array, seed: int) -> Estimate:
    members = [labels == label for label in np.unique(labels)]

    def statistic(weights: Array) -> dict[str, Array]:
        recalls = [weighted_mean(weights[:, member], (guesses == labels)[member]) for member in members]
        return {"score": np.stack(recalls, axis=1)}

    described = {"score": Metric(bounds=(0, 1), support=np.stack(members, axis=1))}
    estimate = bootstrap(statistic, groups, seed, metrics=described)["score"]
    # A bootstrap trusts a few lucky groups, so also ask what the same guesses would score if dealt to groups blindly.
    rates = np.array([np.mean(guesses == label) for label in np.unique(labels)])
    lumps = [np.sum((np.unique(groups[member], return_counts=True)[1] / member.sum()) ** 2) for member in members]
    luck = rates.mean() + 2.5 * np.sqrt(np.sum(rates * (1 - rates) * lumps)) / len(members)
    return estimate if (estimate.value or 0) > luck else replace(estimate, note=UNSURE)


def is_shortcut(score: Estimate, n_classes: int) -> bool:
    """Whether a probe does clearly and materially better than chance."""
    chance = 1 / n_classes
    return not score.note and (score.low or 0) > chance + MARGIN * (1 - chance)


def shortcut_blocks(scores: Mapping[str, Estimate], n_classes: int) -> list[Block]:
    """A table of the probes, and a caution for each shortcut."""
    if not scores:
        return []
    found = [name for name, score in scores.items() if is_shortcut(score, n_classes)]
    table = Table(
        ("Probe", "Sees only", "Balanced accuracy", "Shortcut"),
        [(name, PROBES[name].sees, score, "Yes" if name in found else "No evidence") for name, score in scores.items()],
        f"Shortcut probes. Chance is {1 / n_classes:.3f}.",
    )
    cautions = [
        Caution(
            f"Shortcut: from {PROBES[name].sees} alone, a probe predicts the label with a balanced accuracy of "
            f"{scores[name].value:.3f}, so a model can score well without seeing the finding. {PROBES[name].advice}"
        )
        for name in found
    ]
    return [table, *cautions]
