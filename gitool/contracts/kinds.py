"""A base class for each kind of component."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, Self

from gitool.contracts.arrays import Array
from gitool.contracts.importing import Imported, ImportRequest
from gitool.contracts.options import Component
from gitool.contracts.predictions import Boxes, Explanation, Predictor
from gitool.contracts.samples import Listing
from gitool.contracts.scores import Evaluation, Evidence
from gitool.contracts.tasks import TaskType
from gitool.contracts.tracking import RunStart, Tracking
from gitool.contracts.training import Balance, Batch, Frame, Output, Task, TrainingSet
from gitool.errors import InputError

if TYPE_CHECKING:
    from numpy.random import Generator
    from torch import Tensor

    from gitool.contracts.geometry import Framed
    from gitool.contracts.network import Network


class Dataset(Component):
    """Lists samples without decoding them."""

    kind = "datasets"

    @classmethod
    def recognises(cls, path: Path) -> bool:
        """Whether `path` is plainly this data set, so that `init`, `audit` and `eval --data` choose it. Be quick."""
        return False

    def build(self) -> Listing:
        raise NotImplementedError


class Transform(Component):
    """Subclass `Geometry`, `PixelTransform`, `BatchAugmentation` or `ImageAugmentation`."""

    kind = "transforms"


class FixedTransform(Transform):
    """A transform that is saved with the model and applies in every command. It may run on several threads."""


class Geometry(FixedTransform):
    """Moves pixels, before resizing: RGB of any size -> the new picture and the mapping to it."""

    def build(self) -> Callable[[Array], Framed]:
        raise NotImplementedError


class PixelTransform(FixedTransform):
    """Keeps positions, and comes last before the network: uint8 (H, W, C) -> uint8 (H, W, channels(C))."""

    def channels(self, incoming: int) -> int:
        """How many channels come out. Raise `InputError` if `incoming` will not do."""
        return incoming

    def build(self) -> Callable[[Array], Array]:
        raise NotImplementedError

    def build_for_batches(self) -> Callable[[Tensor], Tensor] | None:
        """The same change in torch, for uint8 (B, H, W, C) on any device. Without it, a GPU's batches go by the CPU."""
        return None


class Augmentation(Transform):
    """A random change, for training only. It draws from the generator alone, and masks and boxes follow it."""


class BatchAugmentation(Augmentation):
    """Changes a whole batch, in torch, on the training device."""

    def build(self) -> Callable[[Batch, Generator], Batch]:
        raise NotImplementedError


class ImageAugmentation(Augmentation):
    """Changes one frame, in NumPy, and keeps its size."""

    def build(self) -> Callable[[Frame, Generator], Frame]:
        raise NotImplementedError


class Model(Component):
    """Builds a network, which owns its loss and its input normalisation."""

    kind = "models"
    #: Options that only `suppress` and `mask_cut` read, which `eval` and `predict` may therefore change.
    after_training: ClassVar[frozenset[str]] = frozenset()
    #: False for a model that only `gitool import` makes.
    trainable: ClassVar[bool] = True

    @classmethod
    def imports(cls, request: ImportRequest) -> Imported | None:
        """For `gitool import`: the trained model, or None if the source is not of this kind. Run no code from it."""
        return None

    def outputs(self, task: Task) -> frozenset[Output]:
        """What the network predicts for `task`. Training stops if the data has no truth for one of them."""
        return frozenset({"classes"})

    def learns_from(self, task: Task) -> frozenset[Output]:
        """The truth that its loss reads from a batch."""
        return self.outputs(task)

    def training(self) -> dict[str, Any]:
        """Values for the keys of `train` that a recipe leaves out, where the usual defaults do not suit."""
        return {}

    def augmentations(self) -> Sequence[Any]:
        """What a recipe with no `augment` gets, written as in a recipe."""
        return ("flip", "rotate", "colour")

    def transforms(self) -> Sequence[PixelTransform]:
        """Pixel transforms that are part of the model. They follow the recipe's."""
        return ()

    def pinned(self) -> Self:
        """These options as a run saves them, with all that `build` would otherwise look up online."""
        return self

    def describe(self) -> str:
        """A clause for the report's Methods text: the network, how it was pretrained, and what was frozen."""
        return self.use

    def build(self, task: Task) -> Network:
        raise NotImplementedError

    def mask_cut(self) -> float:
        """For a segmenter: the probability from which a pixel is marked."""
        return 0.5

    def suppress(self, candidates: Array) -> Boxes:
        """For a detector, without torch: one frame's (A, 4 + K) corners and scores -> its boxes."""
        raise NotImplementedError

    def fuse(self, boxes: Sequence[Boxes]) -> Boxes:
        """For a detector: several runs' boxes for one image, in its own pixels -> one set."""
        raise InputError(f"The model {self.use} cannot fuse the boxes of several runs. Give one detector at a time.")


class Explainer(Component):
    """Maps a prediction onto the image: (predictor, RGB image, target, seed) -> explanation."""

    kind = "explainers"

    def build(self) -> Callable[[Predictor, Array, str, int], Explanation]:
        raise NotImplementedError


class Evaluator(Component):
    """Turns predictions and truth into metrics and figures."""

    kind = "evaluators"
    #: It runs where the run's tasks give all of these, on the frames that have their truth. The core's tasks give
    #: `classes` (one for each frame), `grades`, `labels` (any number), `masks` and `boxes`.
    needs: ClassVar[frozenset[str]] = frozenset({"classes"})
    #: Whether it runs when a recipe has no `evaluate`.
    by_default: ClassVar[bool] = False

    def build(self) -> Callable[[Evidence], Evaluation]:
        raise NotImplementedError


class Balancer(Component):
    """Sees the training split only, and returns weights or extra samples."""

    kind = "balancers"

    def build(self) -> Callable[[TrainingSet], Balance]:
        raise NotImplementedError


class Tracker(Component):
    """Follows training, for a tool such as TensorBoard. It is used only where a recipe names it."""

    kind = "trackers"

    def build(self) -> Callable[[RunStart], Tracking]:
        """The function is called as each fit begins or resumes, in the main process only."""
        raise NotImplementedError


KINDS: dict[str, type[Component]] = {
    base.kind: base for base in (Dataset, TaskType, Transform, Model, Explainer, Evaluator, Balancer, Tracker)
}
