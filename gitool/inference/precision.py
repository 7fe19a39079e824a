"""Reduced precision, and the check on validation frames that it must pass before it is used."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from gitool.cache import cached_file
from gitool.errors import GitoolError, InputError
from gitool.files import digest
from gitool.inference.bfloat16 import Bfloat16Engine, has_bfloat16
from gitool.inference.engines import Engine, OnnxEngine
from gitool.inference.predictor import TrainedModel
from gitool.inference.run import GRAPH, Run
from gitool.parallel import threaded
from gitool.progress import log, track

PRECISIONS = ("auto", "full", "bfloat16", "int8")
#: In every class, at least this share of frames must keep its prediction, and confidence may move this much on average.
AGREEMENT = 0.95
DRIFT = 0.05
#: In bfloat16, a prediction that changes as its confidence moves by less than this was a tie, and counts as kept.
TIE = 0.1
#: The check reads at most this many frames with each label, and 8-bit ranges are found on this many.
CHECKED_FRAMES, CALIBRATION_FRAMES = 100, 128

#: A file, and its label or "".
Labelled = tuple[Path, str]
#: By class: its `frames`, the share that keeps its prediction, their mean `drift`, and whether it `passed`.
Agreement = dict[str, dict[str, Any]]


def agreement(full: TrainedModel, engine: Engine, frames: Sequence[Labelled], tie: float = 0.0) -> Agreement:
    """How far one fit's answers change with another engine. A frame with no label goes by what is predicted for it."""
    by_label = defaultdict(list)
    for index in np.random.default_rng(0).permutation(len(frames)):
        by_label[frames[index][1]].append(frames[index])
    chosen = [frame for own in by_label.values() for frame in own[:CHECKED_FRAMES]]
    full, other = full.with_members(full.members), full.with_members([replace(full.members[0], engine=engine)])

    def compare(frame: Labelled) -> tuple[list[str], bool, float]:
        ready = [full.ready(frame[0])]
        (before,), (after,) = full.answer(ready), other.answer(ready)
        kept, drifts = [], []
        for task in full.tasks:
            same, drift = task.compare(before, after)
            kept.append(same or (task.predicted(before) != task.predicted(after) and 0 < drift < tie))
            drifts.append(drift)
        labels = [name for name in frame[1].split(";") if name in full.tasks[0].names]
        return labels or (full.tasks[0].predicted(before) or "none").split(";"), all(kept), max(drifts)

    by_class = defaultdict(list)
    for names, same, drift in track(threaded(compare, chosen), "Checking the precision", len(chosen)):
        for name in names:
            by_class[name].append((same, drift))
    found = {}
    for name, rows in sorted(by_class.items()):
        share, moved = np.mean(rows, axis=0).tolist()
        passed = share >= AGREEMENT and moved <= DRIFT
        found[name] = {"frames": len(rows), "agreement": share, "drift": moved, "passed": passed}
    return found


def passes(found: Agreement) -> bool:
    return bool(found) and all(own["passed"] for own in found.values())


def recorded(fit: Run, *parts: str) -> list[Labelled]:
    """A fit's frames on some sides of its split, where they were."""
    rows = fit.rows("split.csv") if fit.has("split.csv") else []
    return [(Path(fit.info.data["root"], row["path"]), row["label"]) for row in rows if row["split"] in parts]


def checked_int8(fit: Run, full: TrainedModel) -> tuple[bytes, Agreement]:
    """A fit's graph in 8 bits, calibrated on its training frames, if its validation frames keep their answers."""
    from gitool.inference.quantise import eight_bit

    val, train = _validation(fit, "int8"), recorded(fit, "train")
    chosen = [train[index][0] for index in np.random.default_rng(0).permutation(len(train))[:CALIBRATION_FRAMES]]
    graph = eight_bit(fit.file(GRAPH), threaded(full.preprocess, chosen))
    found = agreement(full, OnnxEngine(graph), val)
    _require(fit, "int8", {**dict.fromkeys(full.classes), **found})
    return graph, found


def checked_engine(fit: Run, full: TrainedModel, precision: str) -> Engine:
    """The engine for a precision that a fit's scores were not measured with. A passed check is cached."""
    key = f"{precision} {digest(fit.file(GRAPH))} {fit.info.model_dump_json()}"
    if precision == "int8":
        return OnnxEngine(
            cached_file("graphs", key, lambda file: file.write(checked_int8(fit, full)[0])).read_bytes()[:-4]
        )
    if not has_bfloat16():
        raise InputError("This machine's processor has no bfloat16 instructions. Use --precision auto, or try int8.")
    engine = Bfloat16Engine(fit.file(GRAPH))
    cached_file(
        "graphs", key, lambda _: _require(fit, precision, agreement(full, engine, _validation(fit, precision), TIE))
    )
    return engine


def scored_in(run: Run) -> str:
    """The precision in which a run predicts by default, which for a trained run is that of its test scores."""
    return " or ".join(sorted({"bfloat16" if fit.info.bfloat16 else fit.info.precision for fit in run.folds or [run]}))


def note_precision(run: Run, precision: str) -> str | None:
    """A caution, if answers in this precision are not computed as those behind the run's test scores were."""
    if precision in ("auto", scored_in(run)):
        return None
    return (
        f"These answers were computed in {precision} precision, and the test scores of {run.path.resolve().name} in "
        f"{scored_in(run)}. They can differ a little."
    )


def _validation(fit: Run, precision: str) -> list[Labelled]:
    frames = recorded(fit, "val")
    if not frames or not frames[0][0].is_file():
        raise InputError(
            f"{precision} must be checked on validation frames, and {fit.path} has none, or they have moved. "
            "Use a run that has them, or leave out --precision."
        )
    log.info(f"Checking {precision} against full precision on the validation frames.")
    return frames


def _require(fit: Run, precision: str, found: Mapping[str, Mapping[str, Any] | None]) -> None:
    failed = [
        f"'{name}' keeps {own['agreement']:.0%} of its predictions, and its confidence moves by {own['drift']:.3f}"
        if own
        else f"'{name}' has no validation frames"
        for name, own in found.items()
        if not (own and own["passed"])
    ]
    if failed:
        raise GitoolError(
            f"In {fit.path}, {precision} does not agree with full precision: {'; '.join(failed)}. Each class needs "
            f"{AGREEMENT:.0%} and at most {DRIFT}. Leave out --precision."
        )
