"""The balancer `perturb`: fit, attribute, make children and adversarial frames, and weigh them."""

from __future__ import annotations

import hashlib
from dataclasses import replace

import cv2
import numpy as np

from gitool import Array, Balance, Block, Caution, Gallery, InputError, Picture, TrainingSet, log, track
from gitool_rebalance import adversarial, allocation, children
from gitool_rebalance.attribution import Attributions, attribute, calls_per_map
from gitool_rebalance.components import Perturb
from gitool_rebalance.record import Made, counts, record

BATCH = 16
#: Families shown in the report.
SHOWN = 6
NO_GRADIENT = "No adversarial frames were made, because gradients cannot pass through this recipe's pixel transforms."


def balance(training: TrainingSet, options: Perturb) -> Balance:
    return _Rebalancing(training, options).run()


def _batches(indices: Array) -> list[Array]:
    return [indices[start : start + BATCH] for start in range(0, len(indices), BATCH)]


class _Rebalancing:
    def __init__(self, training: TrainingSet, options: Perturb) -> None:
        self.training, self.options, self.labels, self.rng = training, options, training.labels, training.rng
        self.wanted = allocation.shortfalls(self.labels, options.amount)
        self.members = [np.flatnonzero(self.labels == label) for label in range(len(self.wanted))]
        self.budget = int(options.budget * len(self.labels))
        if (least := calls_per_map(options.explain) * np.count_nonzero(self.wanted)) > self.budget:
            raise InputError(
                f"balance.budget allows {self.budget} model calls, and one map for each smaller class takes {least}. "
                f"Raise it to {np.ceil(least / len(self.labels)):.0f} or more, or lower the explainers' own budgets."
            )
        log.info("Rebalancing begins with a fit on the classes as they are.")
        self.predictor = training.fit()
        self.chance, self.model = self._survey()

    def run(self) -> Balance:
        training, options = self.training, self.options
        order = allocation.queue(self.members, self.chance, self.wanted, self.rng)
        found = attribute(training, self.predictor, self.model, order, options.explain, self.budget)
        varied, (attacked, cautions) = self._children(found), self._adversarial()
        made = varied + attacked
        labels = np.concatenate([self.labels, self.labels[[one.parent for one in made]]])
        weights = allocation.weights(labels, np.arange(len(labels)) >= len(labels) - len(attacked), options.alpha)
        account = (
            f"Maps of {len(found.maps)} frames took {found.calls:,} of a budget of {self.budget:,} model calls. "
            f"Training goes on with {len(varied)} children of those frames and {len(attacked)} adversarial frames."
        )
        log.info(account)
        blocks: list[Block] = [account, *cautions, counts(training, made), *self._families(varied, found)]
        return Balance(synthetic=record(training, made, options.export), weights=weights, blocks=blocks)

    def _images(self, indices: Array) -> Array:
        return np.stack([self.training.frame(index).image for index in indices])

    def _survey(self) -> tuple[Array, str]:
        """Each frame's chance of being a parent in its class, and a name for the model, made from all its answers."""
        chance, name, seed = np.zeros(len(self.labels)), hashlib.sha256(), int(self.rng.integers(2**31))
        for own in filter(len, self.members):
            features, probabilities = [], []
            for batch in track(_batches(own), "Predicting training frames"):
                outputs = self.predictor.run(self._images(batch))
                described = outputs.get("features", outputs["probabilities"])
                name.update(described.tobytes() + outputs["probabilities"].tobytes())
                features.append(described)
                probabilities.append(outputs["probabilities"])
            chance[own] = allocation.chances(
                np.concatenate(features),
                np.concatenate(probabilities),
                self.options.clusters,
                self.options.uncertainty,
                seed,
            )
        return chance, name.hexdigest()

    def _children(self, found: Attributions) -> list[Made]:
        explained, made = np.array(list(found.maps), int), []
        for label in np.unique(self.labels[explained]).tolist():
            parents = explained[self.labels[explained] == label]
            largest = max(range(len(self.members)), key=lambda own: len(self.members[own]))
            lenders = {"context": self._lenders(label), "move": self._lenders(largest)}
            for parent in allocation.share_out(parents, self.chance, self.wanted[label], self.rng).tolist():
                made.append(
                    self._child(parent, found.maps[parent], {way: own[own != parent] for way, own in lenders.items()})
                )
        return made

    def _lenders(self, label: int) -> Array:
        """Frames that may lend context. A marked finding would be missing from the child's mask and boxes."""
        own = self.members[label]
        return own[[not children.marked(self.training.frame(index)).any() for index in own.tolist()]]

    def _child(self, parent: int, values: Array, lenders: dict[str, Array]) -> Made:
        frame = self.training.frame(parent)
        ways = [way for way in self.options.vary if way not in lenders or len(lenders[way])] or ["blur"]
        way = ways[self.rng.integers(len(ways))]
        donor = int(self.rng.choice(lenders[way])) if way in lenders else None
        kept = children.evidence(frame, values, self.options.keep)
        lent = frame.image if donor is None else self.training.frame(donor).image
        return Made(parent, children.child(frame, kept, way, lent, self.rng), way, donor)

    def _adversarial(self) -> tuple[list[Made], list[Block]]:
        if not self.options.alpha:
            return [], []
        classes = list(filter(len, self.members))
        each = int(np.ceil(self.options.alpha * len(self.labels) / len(classes)))
        parents = np.concatenate([allocation.share_out(own, self.chance, each, self.rng) for own in classes])
        if not adversarial.can_attack(self.predictor, self._images(parents[:BATCH])):
            log.warning(NO_GRADIENT)
            return [], [Caution(NO_GRADIENT)]
        made = []
        for batch in track(_batches(parents), "Adversarial frames"):
            images = adversarial.attack(self.predictor, self._images(batch), self.labels[batch], self.options.epsilon)
            for parent, image in zip(batch.tolist(), images, strict=True):
                made.append(Made(parent, replace(self.training.frame(parent), image=image), "adversarial"))
        return made, []

    def _families(self, varied: list[Made], found: Attributions) -> list[Block]:
        pictures = []
        for one in varied[:: len(varied) // SHOWN + 1]:
            frame, sample = self.training.frame(one.parent), self.training.samples[one.parent]
            values = found.maps[one.parent].astype(np.float32)
            kept = children.evidence(frame, values, self.options.keep)
            strip = np.hstack([frame.image, _heat(frame.image, values, kept), one.frame.image])
            pictures.append(Picture(strip, f"{sample.label}: {sample.path.name}, varied by {one.how}"))
        caption = (
            "Parent, attribution and child. Red speaks for the label and blue against it; the outlined part is kept."
        )
        return [Gallery(pictures, caption, 480)] if pictures else []


def _heat(image: Array, values: Array, kept: Array) -> Array:
    strength = cv2.resize(values / (np.abs(values).max() or 1), image.shape[1::-1])[..., None]
    grey, colour = image.mean(axis=2, keepdims=True), np.where(strength > 0, (230, 40, 20), (0, 110, 230))
    shown = (grey + 0.8 * np.abs(strength) * (colour - grey)).astype(np.uint8)
    shown[cv2.erode(kept.astype(np.uint8), np.ones((3, 3), np.uint8)) != kept] = 255
    return shown
