"""What a run's tasks together see in one frame."""

from __future__ import annotations

from collections.abc import Sequence

from gitool.contracts import Predictions, TaskHandler
from gitool.errors import InputError, suggest

#: Where more than this share of the frames is unfamiliar, the input is foreign as a whole.
FOREIGN = 0.5


def skipping_notes(count: int) -> list[str]:
    note = f"Frames that barely differ from a neighbour, and took its answer: {count:,}. --every-frame judges each."
    return [note] if count else []


def allows_skipping(threshold: float | None) -> bool:
    """A frame takes its neighbours' answer when they are sure, which says nothing at so extreme a threshold."""
    return threshold is None or 0.05 <= threshold <= 0.95


def set_normal(tasks: Sequence[TaskHandler], normal: Sequence[str]) -> None:
    """Take these classes, if any are given, for the ones that are no finding."""
    spelt = {name.casefold(): name for task in reversed(tasks) for name in task.names}
    for name in normal:
        if name.casefold() not in spelt:
            raise InputError(f"--normal: this run has no class '{name}'. {suggest(name, spelt.values())}")
    if normal:
        tasks[0].normal = tuple(spelt[name.casefold()] for name in normal)


def finding_names(tasks: Sequence[TaskHandler]) -> list[str]:
    return list(dict.fromkeys(name for task in tasks for name in task.names if name not in tasks[0].normal))


def candidates(tasks: Sequence[TaskHandler], answer: Predictions) -> dict[str, float]:
    """The confidence in each finding, however low, from the first task that knows of it."""
    merged = {name: confidence for task in reversed(tasks) for name, confidence in task.candidates(answer).items()}
    return {name: confidence for name, confidence in merged.items() if name not in tasks[0].normal}


def findings(tasks: Sequence[TaskHandler], answer: Predictions, threshold: float | None = None) -> dict[str, float]:
    """The candidates that reach `threshold`. With none, what the first task that finds anything calls."""
    if threshold is not None:
        return {name: confidence for name, confidence in candidates(tasks, answer).items() if confidence >= threshold}
    for task in tasks:
        if found := {name: own for name, own in task.findings(answer).items() if name not in tasks[0].normal}:
            return found
    return {}


def foreign(name: str, unfamiliar: int, frames: int) -> list[str]:
    """A caution, if most of these frames are unlike the training data."""
    if frames < 2 or unfamiliar <= FOREIGN * frames:
        return []
    return [
        f"{name} is unlike the data that this model learnt from: {unfamiliar / frames:.0%} of its frames are "
        "unfamiliar. Trust none of these predictions."
    ]
