"""Calibrating a trained network on its validation frames, in bounded memory."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np

from gitool.contracts import Array, Predictions, Validation
from gitool.inference.predictor import TrainedModel
from gitool.parallel import chunks, threaded
from gitool.progress import log, track
from gitool.tasks.answers import join
from gitool.training.store import FrameStore

#: The most that a task's outputs may take. That is two thousand masks, or the class scores of millions of frames.
OUTPUT_BYTES = 2**29


def calibrate(
    predictor: TrainedModel, store: FrameStore, val: Array, operating_point: tuple[str, float] | None
) -> tuple[dict[str, Any], Predictions | None]:
    """The calibration and, if every output could be held, the calibrated answers, which saves a second pass."""
    indices, outputs = _outputs(predictor, store, val)
    samples, mappings = [store.samples[index] for index in indices], list(threaded(store.mapping, indices))
    calibration: dict[str, Any] = {}
    for task in predictor.tasks:
        count = len(own := outputs[task.key])
        found = task.calibrate(Validation(samples[:count], own, mappings[:count], operating_point))
        if found and count < len(val):
            log.info(f"Calibrated {task.key} on a random {count:,} of the {len(val):,} validation frames.")
        calibration |= found
    if not len(val) or any(len(own) < len(val) for own in outputs.values()):
        return calibration, None

    calibrated, answers = predictor.with_members([replace(predictor.members[0], calibration=calibration)]), []
    for row, mapping in enumerate(mappings):
        activated = calibrated.activate({key: own[row : row + 1] for key, own in outputs.items()}, calibration)
        answers.append(calibrated.decode({key: own[0] for key, own in activated.items()}, mapping))
    return calibration, join(answers)


def _outputs(predictor: TrainedModel, store: FrameStore, val: Array) -> tuple[list[int], dict[str, Array]]:
    """The frames that the network saw, and each task's outputs for as many of the first of them as fit."""
    tasks, engine = predictor.tasks, predictor.members[0].engine
    if not len(val):
        return [], {task.key: np.zeros((0, *(side or 0 for side in task.shape())), np.float32) for task in tasks}
    trial, outputs = engine(store.pictures(val[:1].tolist())), dict[str, Array]()
    for task in tasks:
        one = trial[task.key][0]
        outputs[task.key] = np.empty((min(len(val), OUTPUT_BYTES // max(one.nbytes, 1)), *one.shape), one.dtype)
    counts = [len(own) for own in outputs.values()]
    indices = (val if min(counts) == len(val) else np.random.default_rng(0).permutation(val))[: max(counts)].tolist()

    batches = list(chunks(indices, engine.batch_size))
    found = threaded(lambda batch: engine(store.pictures(batch)), batches, engine.workers)
    for number, part in enumerate(track(found, "Calibrating", len(batches))):
        for key, own in outputs.items():
            rows = own[number * engine.batch_size :][: engine.batch_size]
            rows[:] = part[key][: len(rows)]
    return indices, outputs
