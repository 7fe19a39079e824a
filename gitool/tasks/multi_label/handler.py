"""A sigmoid for each label, with one temperature for all of them and a threshold for each."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np

from gitool.contracts import Array, Evaluation, Evidence, Listing, Predictions, Sample, Validation
from gitool.tasks.class_metrics import ranked_counts
from gitool.tasks.probabilities import ProbabilityHandler, best_temperature, sensitivity_threshold

if TYPE_CHECKING:
    from torch import Tensor

    from gitool.contracts import geometry

#: The stratum of frames with no label.
NO_FINDING = "no finding"


def _fit_temperature(logits: Array, labels: Array) -> tuple[float, float]:
    """Targets are softened by 1 / (N + 2), after Platt: N frames without an error do not justify certainty."""
    targets = labels + (1 - 2 * labels) / (len(labels) + 2)
    return best_temperature(lambda t: (np.logaddexp(0, logits / t) - targets * logits / t).sum(axis=1).mean())


def best_f1_threshold(scores: Array, positive: Array) -> float:
    """Half way between the last score that the best F1 takes in, and the next. It is 0.5 if there is no choice."""
    if positive.all() or not positive.any():
        return 0.5
    (true,), (false,) = ranked_counts(np.ones((1, len(scores))), positive, scores)
    levels = np.append(np.unique(scores)[::-1], 0)
    best = int(np.argmax(2 * true / (true + false + positive.sum())))
    return float(levels[best : best + 2].mean())


class MultiLabelHandler(ProbabilityHandler):
    def classes_of(self, samples: Sequence[Sample]) -> list[str] | None:
        """Each frame goes by its rarest label."""
        counts = Counter(name for sample in samples for name in sample.labels or ())
        return [min(sample.labels or (), key=counts.__getitem__, default=NO_FINDING) for sample in samples]

    def label(self, sample: Sample) -> list[bool] | None:
        return None if sample.labels is None else [name in sample.labels for name in self.names]

    def loss(self, outputs: Tensor, labels: Tensor) -> Tensor:
        from torch.nn import functional

        return functional.binary_cross_entropy_with_logits(outputs.float(), labels, reduction="none").sum(1)

    def validate(self, outputs: Array, labels: Array) -> dict[str, float]:
        return {"loss": _fit_temperature(outputs, labels)[1]}

    def calibrate(self, validation: Validation) -> dict[str, Any]:
        labels = self.stack_labels(validation.samples)
        fitted: dict[str, Any] = {
            "temperature": _fit_temperature(validation.outputs, labels)[0] if len(labels) else 1.0
        }
        probabilities = self.activate(validation.outputs, fitted)["probabilities"]
        columns = dict(zip(self.names, zip(probabilities.T, labels.T > 0, strict=True), strict=True))
        fitted["thresholds"] = {name: best_f1_threshold(*column) for name, column in columns.items()}
        if validation.operating_point:
            target, sensitivity = validation.operating_point
            scores, positive = columns[target]
            threshold = fitted["thresholds"][target] = sensitivity_threshold(scores[positive], sensitivity, target)
            fitted |= {"target": target, "threshold": threshold}
        return fitted | self.choose_pooling(validation.samples, probabilities)

    def _thresholds(self, calibration: Mapping[str, Any]) -> list[float]:
        own = {**calibration.get("thresholds", {}), calibration.get("target"): calibration.get("threshold")}
        return [own.get(name, 0.5) for name in self.names]

    def activate(self, output: Array, calibration: Mapping[str, Any]) -> dict[str, Array]:
        probabilities = np.exp(-np.logaddexp(0, -output.astype(float) / calibration.get("temperature", 1.0)))
        return {"probabilities": probabilities, "votes": (probabilities >= self._thresholds(calibration)).astype(float)}

    def decode(self, outputs: Mapping[str, Array], mapping: geometry.Mapping) -> dict[str, Any]:
        present = outputs["votes"][None] >= 0.5
        return {"classes": self.names, "probabilities": self.probabilities_of(outputs), "present": present}

    def combine(self, handlers: Sequence[Any], answers: Sequence[Predictions]) -> dict[str, Any]:
        probabilities = np.mean([answer.probabilities for answer in answers], axis=0)  # type: ignore[arg-type]
        votes = np.mean([answer.present for answer in answers], axis=0)  # type: ignore[arg-type]
        return {"classes": self.names, "probabilities": probabilities, "present": votes >= 0.5}

    def called(self, answer: Predictions) -> dict[str, float]:
        assert answer.probabilities is not None and answer.present is not None
        return {self.names[i]: float(answer.probabilities[0, i]) for i in np.flatnonzero(answer.present[0])}

    def suspicion(self, answer: Predictions) -> float:
        assert answer.probabilities is not None
        return float(answer.probabilities[0, [name not in self.normal for name in self.names]].max(initial=0))

    def ranked_targets(self, outputs: Mapping[str, Array]) -> list[str]:
        order = np.lexsort((-outputs["probabilities"][0], outputs["votes"][0] < 0.5))
        return [self.names[index] for index in order]

    def examples(self, evidence: Evidence, count: int) -> list[int]:
        """For the commonest findings, the frame with each that the model is surest of."""
        assert evidence.predictions.probabilities is not None
        labels = self.stack_labels(evidence.samples)
        common = [label for label in np.argsort(-labels.sum(axis=0), kind="stable") if labels[:, label].any()]
        surest = (evidence.predictions.probabilities * labels).argmax(axis=0)
        return list(dict.fromkeys(surest[common].tolist()))[:count]

    def method(self) -> str:
        return (
            "A frame could have any number of these labels. Each was learnt by binary cross-entropy, and called at the "
            "threshold with the best F1 on the validation frames."
        )

    def renamed(self, listing: Listing, names: Mapping[str, str]) -> Listing:
        def renamed(sample: Sample) -> Sample:
            labels = (names.get(name, name) for name in sample.labels or ())
            return sample if sample.labels is None else sample.with_labels(filter(None, labels))

        return replace(listing, samples=list(map(renamed, listing.samples)))

    def diagnosis(self, samples: Sequence[Sample]) -> Sample | None:
        labels = {name for sample in samples for name in sample.labels or ()}
        return samples[0].with_labels(labels - set(self.normal) or labels)

    def pool(self, probabilities: Array, count: int) -> Array:
        """Each finding goes by the frames that show it most, and being normal by those that show that least."""
        ordered = np.sort(probabilities, axis=0)
        return np.where(np.isin(self.names, self.normal), ordered[:count].mean(axis=0), ordered[-count:].mean(axis=0))

    def pooling_error(self, probabilities: Array, diagnoses: Sequence[Sample]) -> float:
        return float(np.square(probabilities - self.stack_labels(diagnoses)).mean())

    def decide(self, probabilities: Array, calibrations: Sequence[Mapping[str, Any]]) -> Predictions:
        return Predictions(
            self.names, probabilities, present=probabilities >= list(map(self._thresholds, calibrations))
        )

    def score_patients(self, evidence: Evidence) -> Evaluation:
        from gitool.tasks.multi_label.evaluate import multi_label

        return multi_label(evidence)
