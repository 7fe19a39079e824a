"""How doubtful each label is: from a model that never saw the frame's group, and from the frames most like it."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from sklearn.decomposition import PCA
from sklearn.linear_model import LogisticRegression
from sklearn.neighbors import NearestNeighbors
from sklearn.preprocessing import normalize

from gitool import Array

DIMENSIONS = 128
#: The components are found on no more frames than this.
MOST_FITTED = 5000
#: How many of a frame's near-copies vote, each with a weight of 1; and how many look-alikes, with 1 between them.
NEIGHBOURS = 5
#: The weight of the model's vote. Three near-copies that agree outweigh it.
MODEL_WEIGHT = 2


@dataclass(frozen=True)
class LabelDoubts:
    """For N frames and K classes."""

    #: (N, K), from a model fitted on the other folds. NaN where that model could not judge the frame.
    probabilities: Array
    #: (N, K): the same once the near-copies and look-alikes have voted.
    beliefs: Array
    #: (N,): 0 if every vote is for the frame's label, and 1 if none is. NaN for a frame with no label.
    doubts: Array
    #: (N,): how many near-copies voted, and how many of those have other labels.
    voters: Array
    dissenters: Array
    #: (N,): how many of the most similar frames in all the data have other labels.
    unlike: Array
    #: (N,): the class that the model favours or, with several labels to a frame, disputes most.
    disputed: Array

    def reason(self, index: int, classes: Sequence[str]) -> str:
        """What the model and the near-copies say of a frame, in words."""
        reasons, disputed = [], self.disputed[index]
        if not np.isnan(probability := self.probabilities[index, disputed]):
            reasons.append(f"A model that never saw this frame gives {classes[disputed]} {probability:.0%}.")
        if self.dissenters[index]:
            reasons.append(f"Closest near-copies with another label: {self.dissenters[index]} of {self.voters[index]}.")
        elif self.unlike[index]:
            reasons.append(f"Most similar frames with another label: {self.unlike[index]} of {NEIGHBOURS}.")
        return " ".join(reasons)


def doubt_labels(features: Array, truth: Array, folds: Array, copies: Array, multi_label: bool) -> LabelDoubts:
    """`truth` is (N, K) of 1 and 0, with a row of NaN for a frame that has no label."""
    points, known = _reduced(features), ~np.isnan(truth[:, 0])
    probabilities = np.full(truth.shape, np.nan)
    for fold in np.unique(folds):
        learnt, held_out = known & (folds != fold), folds == fold
        if learnt.any():
            probabilities[held_out] = _predict(points[learnt], truth[learnt], points[held_out], multi_label)
        # A label that only this fold has was never learnt, which says nothing against it.
        unlearnt = (truth[:, ~truth[learnt].any(axis=0)] == 1).any(axis=1)
        probabilities[held_out & unlearnt] = np.nan

    def differing(index: int, others: Array) -> int:
        return int((truth[others] != truth[index]).any(axis=1).sum()) if known[index] else 0

    directions = normalize(points)
    votes = MODEL_WEIGHT * np.where(np.isnan(probabilities), np.nan_to_num(truth), probabilities)
    look_alikes = _nearest(directions, np.arange(len(truth)), known)
    votes += [truth[nearest].mean(axis=0) for nearest in look_alikes]
    voters, dissenters = np.zeros(len(truth), int), np.zeros(len(truth), int)
    for number in np.flatnonzero(np.bincount(copies) > 1):
        members = np.flatnonzero(copies == number)
        for index, nearest in zip(members.tolist(), _nearest(directions, members, known), strict=True):
            votes[index] += truth[nearest].sum(axis=0)
            voters[index], dissenters[index] = len(nearest), differing(index, nearest)
    beliefs = votes / (MODEL_WEIGHT + 1 + voters)[:, None]
    disputed = (np.abs(truth - probabilities) if multi_label else probabilities).argmax(axis=1)
    unlike = np.array([differing(index, nearest) for index, nearest in enumerate(look_alikes)])
    doubts = np.abs(truth - beliefs).max(axis=1)
    return LabelDoubts(probabilities, beliefs, doubts, voters, dissenters, unlike, disputed)


def _reduced(features: Array) -> Array:
    """The main components of the features. No label has a part in them."""
    spread = features.std(axis=0)
    scaled = normalize((features - features.mean(axis=0)) / (spread + spread.mean() + 1e-6))
    fitted = scaled[:: -(-len(scaled) // MOST_FITTED)]
    with np.errstate(invalid="ignore"):  # identical frames have no variance to share out
        return PCA(min(DIMENSIONS, *fitted.shape), random_state=0).fit(fitted).transform(scaled)


def _predict(points: Array, truth: Array, unseen: Array, multi_label: bool) -> Array:
    def probabilities(labels: Array, count: int) -> Array:
        answers, present = np.zeros((len(unseen), count)), np.unique(labels)
        model = LogisticRegression(C=3, class_weight="balanced", max_iter=500)
        answers[:, present] = model.fit(points, labels).predict_proba(unseen) if len(present) > 1 else 1
        return answers

    if multi_label:
        return np.column_stack([probabilities(column.astype(int), 2)[:, 1] for column in truth.T])
    return probabilities(truth.argmax(axis=1), truth.shape[1])


def _nearest(directions: Array, members: Array, known: Array) -> list[Array]:
    """For each of `members`, the nearest of the other members that have a label."""
    voters = members[known[members]]
    if not len(voters):
        return [voters for _ in members]
    search = NearestNeighbors(n_neighbors=min(NEIGHBOURS + 1, len(voters))).fit(directions[voters])
    found = voters[search.kneighbors(directions[members], return_distance=False)]
    return [row[row != index][:NEIGHBOURS] for index, row in zip(members, found, strict=True)]
