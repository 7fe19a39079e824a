"""What a task promises. It is learnt by the real trainer, and read by the real predictor."""

import json
from pathlib import Path

import numpy as np
import torch

from gitool.contracts import Evidence, Listing, TaskContext, TaskHandler, TaskType, Validation
from gitool.explaining.targets import pin_target, top_targets
from gitool.files import digest
from gitool.inference.predictor import TrainedModel
from gitool.tasks.saved import load_evidence, save_evidence
from gitool.testing.rules.models import train_on
from gitool.testing.scenes import BARE, write_samples
from gitool.testing.suite import require, rule
from gitool.testing.tasks import example_listing, example_model, example_predictor
from gitool.testing.trials import difference, snapshot
from gitool.training.batches import FrameSet
from gitool.training.store import FrameStore


def _listing(task_type: TaskType, folder: Path) -> Listing:
    return task_type.prepare(example_listing(task_type, write_samples(folder / "frames", 8, 8)))


def _frames(predictor: TrainedModel, listing: Listing) -> FrameSet:
    digests = [digest(sample.path) for sample in listing.samples]
    store = FrameStore(listing.samples, digests, predictor.preprocess, predictor.tasks)
    return FrameSet(store, np.arange(len(digests)), torch.device("cpu"))


@rule(TaskType, fix="Add the truth in `with_example_truth`, and name the network's outputs in `describe`.")
def reads_its_truth(task_type: TaskType, folder: Path) -> None:
    """It finds its truth in its own examples, names what it predicts, and gives each frame a stratum."""
    listing = _listing(task_type, folder)
    require(any(map(task_type.knows, listing.samples)), "it knows the truth of none of its examples.")
    task = task_type.describe(listing, BARE)
    task_type.check(listing, task)
    handler = task_type.build(TaskContext(task))
    require(isinstance(handler, TaskHandler), f"build() gave {type(handler).__name__}, not a gitool.TaskHandler.")
    require(handler.names, "its handler has no names.")
    require(len(handler.strata(listing.samples)) == len(listing.samples), "strata() lacks a name for each sample.")


@rule(TaskType, fix="Give one loss for each frame, which is least where the outputs are right.")
def can_be_learnt(task_type: TaskType, folder: Path) -> None:
    """A small network lowers its loss by a fifth on 16 frames."""
    if (model := example_model(task_type)) is None:
        return
    listing = _listing(task_type, folder)
    predictor = example_predictor(task_type, listing)
    frames, (network,) = _frames(predictor, listing), predictor.networks()
    batch = frames.batch(np.arange(len(frames)))

    def loss() -> float:
        with torch.no_grad():
            return float(network.loss(network.eval()(batch.images), batch))

    before = loss()
    train_on(frames, model, network, 80, folder)
    require((after := loss()) < before - 0.2 * abs(before), f"its loss went from {before:.3g} to {after:.3g}.")


@rule(TaskType, fix="Return plain data from `calibrate`, and give as many cells as there are column names.")
def predicts(task_type: TaskType, folder: Path) -> None:
    """It calibrates, fills its columns, combines runs, and saves its answers as they are."""
    listing = _listing(task_type, folder)
    predictor, samples = example_predictor(task_type, listing), listing.samples
    (handler,), store = predictor.tasks, _frames(predictor, listing).store
    mappings = [store.mapping(index) for index in range(len(samples))]
    json.dumps(handler.calibrate(Validation(samples, predictor.run(list(store.images))[handler.key], mappings)))

    answer = predictor.predict(samples[0].path)
    cells = handler.cells(answer, store.images[0].shape)
    require(len(cells) == len(handler.column_names()), "its cells do not match its column names.")
    twice = type(answer)(**handler.combine([handler], [answer]))
    where = difference(snapshot(cells), snapshot(handler.cells(twice, store.images[0].shape)))
    require(where is None, "combining one run's answer changed it.")

    found = predictor.predict([sample.path for sample in samples])
    evidence = Evidence(samples, found, np.arange(len(samples)), [])
    save_evidence(folder / "saved", evidence, listing, [handler], task_type.columns())
    saved, again = load_evidence(folder / "saved", listing.root)
    require(all(map(task_type.knows, saved)), "its truth is lost in a run's files. Name its columns in `columns`.")
    where = difference(snapshot(handler.test_columns(found)), snapshot(handler.test_columns(again)))
    require(where is None, f"its answers changed on saving (at {where}).")


@rule(TaskType, fix="Name a target in `target_names`, and give from `target` weights for one of `activate`'s arrays.")
def can_be_explained(task_type: TaskType, folder: Path) -> None:
    """Its first target has one finite score for each frame."""
    listing = _listing(task_type, folder)
    predictor = example_predictor(task_type, listing)
    frame = predictor.frame(listing.samples[0].path).image
    outputs = predictor.run(frame[None])
    scores = pin_target(predictor, outputs, top_targets(predictor, frame, 1)[0]).score(outputs)
    require(scores.shape == (1,) and np.isfinite(scores).all(), f"it scored one frame as {scores}.")
