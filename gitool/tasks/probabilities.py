"""What the tasks that give a probability for each class share."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from gitool.contracts import (
    Array,
    Block,
    Evaluation,
    Evidence,
    Listing,
    Predictions,
    Sample,
    Table,
    Target,
    TaskContext,
)
from gitool.data.names import counted, finding_of, negative_classes
from gitool.errors import GitoolError, InputError
from gitool.report.words import metric_name
from gitool.tasks import patients
from gitool.tasks.labels import LabelHandler


def sensitivity_threshold(scores: Array, sensitivity: float, name: str) -> float:
    """The highest threshold that at least this share of the `scores` of a class's frames reach."""
    if not len(scores):
        raise InputError(f"operating_point: no validation frame is '{name}'. Raise split.val.")
    return float(np.sort(scores)[::-1][int(np.ceil(sensitivity * len(scores) - 1e-9)) - 1])


def balanced_threshold(scores: Array, is_target: Array, weights: Array) -> float:
    """The probability at which a logistic fit to the log-odds, under these weights, finds the target as likely as not.

    On a few dozen frames that is steadier than the best cut between two of them.
    """
    from scipy.special import expit, logit
    from sklearn.linear_model import LogisticRegression

    odds = logit(scores.clip(1e-9, 1 - 1e-9))
    centre, spread = odds.mean(), odds.std() or 1
    fit = LogisticRegression(C=10).fit((odds[:, None] - centre) / spread, is_target, sample_weight=weights)
    if fit.coef_[0, 0] <= 0:
        raise InputError(
            "The model does no better than chance on these frames, so no threshold helps. Check the labels."
        )
    return float(expit(np.clip(centre - spread * fit.intercept_[0] / fit.coef_[0, 0], odds.min(), odds.max())))


def best_temperature(loss: Callable[[float], float]) -> tuple[float, float]:
    """The temperature at which a loss is least, and that loss."""
    from scipy.optimize import minimize_scalar

    best = minimize_scalar(lambda log: loss(np.exp(log)), bounds=np.log([0.05, 100]), method="bounded")
    return float(np.exp(best.x)), float(best.fun)


class ProbabilityHandler(LabelHandler):
    is_ordered = False

    def __init__(self, context: TaskContext) -> None:
        super().__init__(context)
        normal = negative_classes(self.names) if context.task.normal is None else context.task.normal
        self.normal = tuple(name for name in self.names if name in normal)

    def probabilities_of(self, outputs: Mapping[str, Array]) -> Array:
        """One frame's (1, C) probabilities."""
        if not np.isfinite(outputs["probabilities"]).all():
            raise GitoolError("The model's output is not a number, so its weights are broken. Train it again.")
        return outputs["probabilities"][None]

    def strata(self, samples: Sequence[Sample]) -> list[str]:
        return self.classes_of(samples) or []

    def predicted(self, answer: Predictions) -> str | None:
        return answer.predicted[0]

    def is_sure(self, answer: Predictions) -> bool:
        assert answer.probabilities is not None
        cuts = [
            cut for own in self.calibrations for cut in (own.get("threshold", 0.5), *own.get("thresholds", {}).values())
        ]
        margin = min(self.SURE, *(min(cut, 1 - cut) / 100 for cut in cuts))
        return bool(np.minimum(answer.probabilities, 1 - answer.probabilities).max() < margin)

    def compare(self, one: Predictions, other: Predictions) -> tuple[bool, float]:
        assert one.probabilities is not None and other.probabilities is not None
        return one.predicted == other.predicted, float(np.abs(one.probabilities - other.probabilities).max())

    def column_names(self) -> list[str]:
        return [f"p_{name}" for name in self.names]

    def cells(self, answer: Predictions, shape: tuple[int, ...]) -> list[Any]:
        assert answer.probabilities is not None
        return answer.probabilities[0].tolist()

    def called(self, answer: Predictions) -> dict[str, float]:
        """The classes that one frame is given, with their probabilities."""
        raise NotImplementedError

    def caption(self, answer: Predictions) -> str:
        return ", ".join(f"{name} {probability:.2f}" for name, probability in self.called(answer).items())

    def findings(self, answer: Predictions) -> dict[str, float]:
        return {name: probability for name, probability in self.called(answer).items() if name not in self.normal}

    def candidates(self, answer: Predictions) -> dict[str, float]:
        assert answer.probabilities is not None
        probabilities = zip(self.names, answer.probabilities[0].tolist(), strict=True)
        return {name: probability for name, probability in probabilities if name not in self.normal}

    def target(self, untouched: Mapping[str, Array], name: str) -> Target:
        return Target("probabilities", lambda _: np.array(self.names) == name)

    def names_in(self, listing: Listing) -> tuple[str, ...]:
        return listing.classes

    def renamed(self, listing: Listing, names: Mapping[str, str]) -> Listing:
        wanted = [sample.label is None or names.get(sample.label) != "" for sample in listing.samples]
        listing = listing.keep(wanted, "are of a class that was mapped to nothing")
        samples = [
            replace(s, label=names.get(s.label, s.label), labels=None) if s.label else s for s in listing.samples
        ]
        return replace(listing, samples=samples)

    def truth_text(self, sample: Sample) -> str | None:
        return sample.label

    def test_columns(self, predictions: Predictions) -> dict[str, Sequence[Any]]:
        assert predictions.probabilities is not None
        columns = dict(zip(self.column_names(), predictions.probabilities.T.tolist(), strict=True))
        return {"predicted": predictions.predicted, **columns}

    def side_by_side(self, named: Mapping[str, Evidence]) -> Evaluation:
        from gitool.tasks.readers import compare_readers

        findings = [name for name in self.names if name not in self.normal]
        if self.task.exclusive and len(self.names) == 2:
            findings = [finding_of(self.names, self.normal)]
        return compare_readers(named, findings, self.is_ordered)

    # Patients

    def diagnosis(self, samples: Sequence[Sample]) -> Sample | None:
        """A patient's truth, from that of their frames. None if it cannot be told."""
        raise NotImplementedError

    def pool(self, probabilities: Array, count: int) -> Array:
        """A patient's (C,) probabilities, from the `count` most suspicious of their frames."""
        raise NotImplementedError

    def decide(self, probabilities: Array, calibrations: Sequence[Mapping[str, Any]]) -> Predictions:
        """Predictions for (N, C) probabilities, where each row has one calibration."""
        raise NotImplementedError

    def score_patients(self, evidence: Evidence) -> Evaluation:
        """The task's usual metrics, where each sample is a patient."""
        raise NotImplementedError

    def pooling_error(self, probabilities: Array, diagnoses: Sequence[Sample]) -> float:
        raise NotImplementedError

    def choose_pooling(self, samples: Sequence[Sample], probabilities: Array) -> dict[str, str]:
        """The way of pooling that does best on these validation frames. A tie goes to the mean."""
        frames = patients.frames_by_patient(samples).values()
        known = [(own, truth) for own in frames if (truth := self.diagnosis([samples[i] for i in own]))]
        if not known:
            return {}

        def error(pooling: str) -> float:
            pooled = [self.pool(probabilities[own], patients.POOLINGS[pooling] or len(own)) for own, _ in known]
            return round(self.pooling_error(np.array(pooled), [truth for _, truth in known]), 9)

        return {"pooling": min(patients.POOLINGS, key=error)}

    def by_patient(self, evidence: Evidence) -> Evaluation | None:
        frames, probabilities = patients.frames_by_patient(evidence.samples), evidence.predictions.probabilities
        if not frames or probabilities is None:
            return None
        first = np.array([own[0] for own in frames.values()])
        calibrations = [evidence.calibrations[i] if evidence.calibrations else {} for i in first]
        poolings = [calibration.get("pooling", "mean") for calibration in calibrations]
        counts = [patients.POOLINGS[way] or len(own) for way, own in zip(poolings, frames.values(), strict=True)]
        pooled = np.array([self.pool(probabilities[own], n) for own, n in zip(frames.values(), counts, strict=True)])
        diagnoses = [self.diagnosis([evidence.samples[i] for i in own]) for own in frames.values()]
        every_label = [";".join(sorted({str(evidence.samples[i].label) for i in own})) for own in frames.values()]
        table: dict[str, Sequence[Any]] = {
            "patient": list(frames),
            "label": [truth.label if truth else labels for truth, labels in zip(diagnoses, every_label, strict=True)],
            **self.test_columns(self.decide(pooled, calibrations)),
            "frames": [len(own) for own in frames.values()],
        }
        known = np.flatnonzero([truth is not None for truth in diagnoses])
        facts = {"patients": len(known), "left_out": len(frames) - len(known), "pooling": sorted(set(poolings))}
        sentence = patients.explanation(facts["pooling"])  # type: ignore[arg-type]
        if len(known) < len(frames):
            mixed = counted(len(frames) - len(known), "patient")
            sentence += f" Left out: {mixed} whose frames show several findings, and so give no one diagnosis."
        if not len(known):
            return Evaluation({"patient_level": facts}, [sentence], tables={"patients.csv": table})
        predictions = self.decide(pooled[known], [calibrations[i] for i in known])
        samples, groups = [truth for truth in diagnoses if truth], evidence.groups[first[known]]
        scored = self.score_patients(replace(evidence, samples=samples, predictions=predictions, groups=groups))
        metrics = patients.over_frames(scored.metrics, first[known], len(evidence.samples))
        rows = [(metric_name(key), metrics[key]) for key in scored.headline]
        blocks: list[Block] = [
            sentence,
            Table(["Metric", "Value (95% interval)"], rows, f"On {counted(len(known), 'patient')}."),
        ]
        return Evaluation({"patient_level": {**facts, **metrics}}, blocks, tables={"patients.csv": table})
