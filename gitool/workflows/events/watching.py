"""Running a model through a video once, and keeping the few numbers from which any rule's findings follow."""

from __future__ import annotations

from array import array
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, BinaryIO

import numpy as np

from gitool import __version__
from gitool.cache import cached_file
from gitool.contracts import Array
from gitool.data.inputs import Source, frame_count
from gitool.errors import InputError
from gitool.inference.ensemble import RunEnsemble
from gitool.progress import track
from gitool.stats.events import Signal
from gitool.workflows.predict import judging, stream
from gitool.workflows.predict.files import flags_of


@dataclass(frozen=True)
class Watched:
    #: The time of each judged frame, and then that of the video's end.
    edges: Array
    signals: Mapping[str, Signal]
    #: How many of the judged frames have any flag, and how many are unfamiliar.
    flagged: int
    unfamiliar: int

    @property
    def frames(self) -> int:
        return len(self.edges) - 1


def watch(ensemble: RunEnsemble, source: Source, stride: int, key: str) -> Watched:
    """From the cache if this job, which `key` names, has been done before."""

    def write(file: BinaryIO) -> None:
        np.savez(file, **_predict(ensemble, source, stride))

    with np.load(cached_file("videos", f"{__version__} {key}", write)) as saved:
        signals = map(Signal, saved["confidences"], saved["called"])
        return Watched(
            saved["edges"], dict(zip(saved["labels"].tolist(), signals, strict=True)), *saved["flags"].tolist()
        )


def _predict(ensemble: RunEnsemble, source: Source, stride: int) -> dict[str, Any]:
    times, flagged, unfamiliar = array("d"), 0, 0
    sightings: dict[str, array[float]] = defaultdict(lambda: array("d"))  # frame, confidence, called, frame, ...
    errors: list[Any] = []
    answers = stream.answers(ensemble, [source], (-1, 0), errors, stride, skip=False)  # for any threshold
    for index, item in enumerate(track(answers, source.name, stream.total([source], stride))):
        if item.seconds is None:
            raise InputError(f"{source.path}: its frames have no times. Export it as a video, such as an MP4 file.")
        times.append(item.seconds)
        called = judging.findings(ensemble.tasks, item.answer)
        for label, confidence in (called | judging.candidates(ensemble.tasks, item.answer)).items():
            sightings[label].extend((index, confidence, label in called))
        flagged += bool(flags := flags_of(item.answer))
        unfamiliar += "unfamiliar" in flags
    if errors:
        raise InputError(
            f"{source.path} cannot be read to its end, so it cannot be scored. Replace it, or move it away."
        )
    table = np.zeros((2, len(sightings), len(times)))
    for row, values in enumerate(sightings.values()):
        frames, *columns = np.reshape(values, (-1, 3)).T
        table[:, row, frames.astype(int)] = columns
    return {
        "edges": np.append(times, _end(source, times, stride)),
        "labels": np.array(list(sightings), str),
        "confidences": table[0],
        "called": table[1] > 0,
        "flags": np.array([flagged, unfamiliar]),
    }


def _end(source: Source, times: array[float], stride: int) -> float:
    """When the video ends: the last judged frame, and those after it, last as long as frames do on average."""
    last = stride * (len(times) - 1)
    step = times[-1] / last if last else float(1 / source.clip().rate)
    remaining = 1 if stride == 1 else min(max((source.total or frame_count(source.path)) - last, 1), stride)
    return round(times[-1] + remaining * step, 4)
