"""A task owns all that depends on the shape of the truth. Everything else loops over a run's tasks."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple, Protocol

from gitool.contracts.arrays import Array
from gitool.contracts.options import Component
from gitool.contracts.predictions import Predictions
from gitool.contracts.samples import Listing, Sample
from gitool.contracts.scores import Evaluation, Evidence
from gitool.contracts.training import Batch, Frame, Output, Task

if TYPE_CHECKING:
    from torch import Tensor

    from gitool.contracts import geometry
    from gitool.contracts.kinds import Model


class TaskType(Component):
    """A shape of truth, such as one class for each frame. Its methods here read no pixels."""

    kind = "tasks"
    #: The output of a model that it uses. Any classifier can serve a task whose output is `classes`.
    output: ClassVar[Output] = "classes"
    #: What evaluators may name under `needs`.
    gives: ClassVar[frozenset[str]] = frozenset()
    #: What its truth is called in messages.
    truth: ClassVar[str] = "labels"
    #: The model of a recipe that names none.
    default_model: ClassVar[str | None] = "timm"
    #: Whether a recipe's `operating_point` applies to it.
    takes_operating_point: ClassVar[bool] = False

    @classmethod
    def implied_by(cls, listing: Listing) -> bool:
        """Whether it is plainly what this data is for, so that a recipe need not name it."""
        return False

    def with_example_truth(self, sample: Sample) -> Sample:
        """For `gitool plugins check`: a drawn sample, which has a label, a mask and boxes, with this task's truth."""
        return sample

    def columns(self) -> Sequence[str]:
        """The columns of the data's table that it reads from `Sample.meta`."""
        return ()

    def knows(self, sample: Sample) -> bool:
        """Whether the sample has this task's truth."""
        return sample.label is not None

    def prepare(self, listing: Listing) -> Listing:
        """The listing with its truth checked, and in the form that the task reads."""
        return listing

    def reconcile(self, copies: Sequence[Sample]) -> Sequence[Sample]:
        """What to keep of samples that are the same file. By default, none of them if their labels differ."""
        return copies if len({sample.label for sample in copies}) == 1 else ()

    def describe(self, listing: Listing, task: Task) -> Task:
        """`task` with what a network needs for this data, such as the names of its outputs under `classes`."""
        raise NotImplementedError

    def check(self, listing: Listing, task: Task) -> None:
        """Raise `InputError` if nothing could be learnt from this data."""

    def build(self, context: TaskContext) -> TaskHandler:
        raise NotImplementedError


@dataclass(frozen=True)
class TaskContext:
    """The run that a task works for."""

    task: Task
    #: None where saved predictions are only scored.
    model: Model | None = None
    #: For each fitted network, what the tasks' `calibrate` returned. Each is empty until then.
    calibrations: Sequence[Mapping[str, Any]] = ({},)


class StoredFrames(Protocol):
    """The samples of a run, after geometry and resizing."""

    samples: Sequence[Sample]

    def mapping(self, index: int) -> geometry.Mapping:
        """From a sample's image to its frame."""

    def cached(self, key: Any, shape: tuple[int, ...], dtype: str, make: Callable[[int], Array]) -> Array:
        """`make(index)` for every sample, kept on disk. `key` is plain data that changes whenever the results do."""


@dataclass(frozen=True)
class Validation:
    """What a trained network gave for the validation frames, before any calibration.

    Where those outputs would pass half a gigabyte, it holds a random draw of the frames.
    """

    samples: Sequence[Sample]
    #: The network's output under the handler's `key`, for each sample.
    outputs: Array
    mappings: Sequence[geometry.Mapping]
    #: The recipe's operating point: a class, and the sensitivity that it must reach.
    operating_point: tuple[str, float] | None = None


class Target(NamedTuple):
    """What an explanation is about, pinned down on the untouched frame. Its score is a weighted sum of one output."""

    #: A key of what `Predictor.run` returns.
    output: str
    #: One frame's output -> weights of the same shape.
    weigh: Callable[[Array], Array]
    #: For a box, its corners in the frame.
    box: Array | None = None
    #: The network's own output of the same shape, for gradients.
    key: str = "logits"
    #: False for a score, such as a size, that is not a probability.
    is_probability: bool = True

    def score(self, outputs: Mapping[str, Array]) -> Array:
        """(B,) scores for what `Predictor.run` returned."""
        import numpy as np

        return np.array([np.sum(self.weigh(output) * output, dtype=float) for output in outputs[self.output]])


class TaskHandler:
    """A task at work in one run. For a value or a vector for each frame, subclass `LabelHandler`."""

    #: The output of the network that it reads.
    key: ClassVar[str] = "logits"
    #: The names of what it predicts, such as classes.
    names: tuple[str, ...] = ()
    #: Those of them that are no finding.
    normal: tuple[str, ...] = ()

    #: A confidence within this of 0 or 1 is sure.
    SURE: ClassVar[float] = 0.002

    def __init__(self, context: TaskContext) -> None:
        self.task, self.model, self.calibrations = context.task, context.model, context.calibrations

    # Splitting and training

    def strata(self, samples: Sequence[Sample]) -> list[str]:
        """A name for each sample. Every part of a split gets its share of each name."""
        return ["all"] * len(samples)

    def classes_of(self, samples: Sequence[Sample]) -> list[str] | None:
        """A class for each sample, for balancers and shortcut probes. None if the task has no classes."""
        return None

    def shape(self) -> tuple[int | None, ...]:
        """The shape of the network's output for one frame, with None for a side of any length."""
        raise NotImplementedError

    def load(self, frames: StoredFrames) -> Callable[[int, Frame], Frame]:
        """A function that adds the truth of the sample at an index to its frame."""
        raise NotImplementedError

    def inherit(self, frame: Frame, parent: Frame) -> Frame:
        """A frame that a balancer made, with whatever truth it takes from the one that it was made from."""
        return frame

    def collate(self, batch: Batch, frames: Sequence[Frame]) -> Batch:
        """The batch with its frames' truth."""
        raise NotImplementedError

    def separate(self, batch: Batch, frames: Sequence[Frame]) -> Sequence[Frame]:
        """The frames with their truth from the batch, for an augmentation that takes one frame at a time."""
        raise NotImplementedError

    def follow(self, before: Frame, after: Frame, again: Callable[[Frame], Frame]) -> Frame:
        """Such an augmentation's result, with any truth that it does not know of. `again` repeats its change."""
        return after

    def for_loss(self, batch: Batch) -> Batch:
        """The last change to a batch, after all augmentations."""
        return batch

    def check_loss(self, loss: Callable[[Batch], Tensor], batch: Batch) -> None:
        """Raise `InputError` if a model's loss does not suit this task."""

    def validation_step(self, output: Tensor, batch: Batch) -> Any:
        """What to keep of one validation batch."""
        return None

    def validation_scores(self, steps: Sequence[Any]) -> dict[str, float]:
        """Columns for history.csv. A `loss`, where the task gives one, chooses the epoch to keep."""
        return {}

    def calibrate(self, validation: Validation) -> dict[str, Any]:
        """Plain data to keep under `calibration` in run.json, such as a temperature."""
        return {}

    # Predicting

    def activate(self, output: Array, calibration: Mapping[str, Any]) -> dict[str, Array]:
        """One network's output for B frames -> calibrated (B, ...) arrays, which are then averaged over folds."""
        return {}

    def decode(self, outputs: Mapping[str, Array], mapping: geometry.Mapping) -> dict[str, Any]:
        """One frame's arrays -> fields of its `Predictions`, in its image's own pixels."""
        raise NotImplementedError

    def agrees_with(self, other: TaskHandler) -> bool:
        """Whether another run's answers can be combined with this one's."""
        return type(other) is type(self) and other.names == self.names

    def combine(self, handlers: Sequence[Any], answers: Sequence[Predictions]) -> dict[str, Any]:
        """The same fields for several runs together, from each run's handler and its answer for one frame."""
        raise NotImplementedError

    def predicted(self, answer: Predictions) -> str | None:
        """One frame's answer in a word, or None if nothing was found."""
        raise NotImplementedError

    def is_sure(self, answer: Predictions) -> bool:
        """Whether one frame's answer is so far from changing that it holds for a video's frames that look the same."""
        return False

    def compare(self, one: Predictions, other: Predictions) -> tuple[bool, float]:
        """For one frame in two precisions: whether the answers are the same, and how far any confidence has moved."""
        before, after = self.candidates(one), self.candidates(other)
        drift = max((abs(before.get(name, 0) - after.get(name, 0)) for name in {*before, *after}), default=0.0)
        return self.predicted(one) == self.predicted(other), drift

    def column_names(self) -> list[str]:
        """Its columns in a table of predictions."""
        return []

    def cells(self, answer: Predictions, shape: tuple[int, ...]) -> list[Any]:
        """Those columns for one frame, whose image has this shape."""
        return []

    def table_names(self) -> dict[str, list[str]]:
        """Further tables that `predict` writes, by file name, with their columns after `path`."""
        return {}

    def rows(self, answer: Predictions) -> Iterable[tuple[str, list[Any]]]:
        """One frame's rows for those tables."""
        return ()

    def pictures(self, answer: Predictions) -> dict[str, Array]:
        """One frame's uint8 images, such as masks, by the folder that `predict` writes them to."""
        return {}

    def finish_files(self, table: Path, folder: Callable[[str], Path]) -> None:
        """Write anything that needs all of `predict`'s rows. `folder` gives the path for a file's name."""

    #: Whether it marks places in a frame, so that `predict` writes overlays unasked.
    marks_places: ClassVar[bool] = False

    def draw(self, rgb: Array, answer: Predictions) -> Array:
        """The image with one frame's answer drawn on a copy of it."""
        return rgb

    def caption(self, answer: Predictions) -> str:
        """Words for the top of that picture."""
        return ""

    def findings(self, answer: Predictions) -> dict[str, float]:
        """What one frame of a study shows, with a confidence from 0 to 1 for each."""
        return {}

    def candidates(self, answer: Predictions) -> dict[str, float]:
        """As `findings`, with those too that it is not sure enough to call. A user's own threshold is held to these."""
        return self.findings(answer)

    def suspicion(self, answer: Predictions) -> float:
        """The frame's height on a study's timeline, from 0 to 1."""
        return max(self.findings(answer).values(), default=0.0)

    def study_cautions(self) -> list[str]:
        """What a reader of those findings must know."""
        return []

    # Explaining

    def target_names(self) -> list[str]:
        """What can be explained."""
        return []

    def name_target(self, asked: str) -> str | None:
        """Its own spelling of a target, or None if it has no such target."""
        names = self.target_names()
        return asked if asked in names else next((name for name in names if name.casefold() == asked.casefold()), None)

    def ranked_targets(self, outputs: Mapping[str, Array]) -> list[str]:
        """The targets for what `Predictor.run` gave for one frame, the prediction first."""
        return self.target_names()

    def target(self, untouched: Mapping[str, Array], name: str) -> Target:
        """Fix what a target means on the untouched frame, so that it stays put as regions are hidden."""
        raise NotImplementedError

    def examples(self, evidence: Evidence, count: int) -> list[int]:
        """The test frames that the report explains."""
        return list(range(min(count, len(evidence.samples))))

    # Scoring

    def method(self) -> str:
        """A sentence for the report's Methods text, on its loss and on how its outputs become predictions."""
        return ""

    def names_in(self, listing: Listing) -> tuple[str, ...]:
        """The names in other data that must be matched with `names` before it is scored."""
        return ()

    def renamed(self, listing: Listing, names: Mapping[str, str]) -> Listing:
        """That data under the run's names. What is renamed to nothing is left out."""
        return listing

    def truth_text(self, sample: Sample) -> str | None:
        """The `label` of a test frame in predictions.csv."""
        return sample.label

    def test_columns(self, predictions: Predictions) -> dict[str, Sequence[Any]]:
        """Its columns in a run's predictions.csv, for all test frames."""
        return {}

    def by_patient(self, evidence: Evidence) -> Evaluation | None:
        """Scores for patients, not frames, where the data names them."""
        return None

    def side_by_side(self, named: Mapping[str, Evidence]) -> Evaluation:
        """What `compare` adds for several readers' or models' answers to the same frames, such as their agreement."""
        return Evaluation({})

    def keep_truth(self, kept: Sample, sample: Sample, answer: Predictions) -> Sample:
        """`kept`, with whatever else of `sample` a run must hold to be scored again without its data."""
        return kept
