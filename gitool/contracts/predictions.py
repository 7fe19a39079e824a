"""What a predictor offers and returns."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from io import BytesIO
from itertools import compress
from pathlib import Path
from typing import TYPE_CHECKING, Any, Protocol, TypeAlias

from gitool.contracts.arrays import Array, Deferred
from gitool.contracts.training import Output
from gitool.errors import InputError

if TYPE_CHECKING:
    from matplotlib.figure import Figure
    from pandas import DataFrame
    from torch import Tensor

    from gitool.contracts.geometry import Framed
    from gitool.contracts.kinds import Explainer, Model
    from gitool.contracts.network import Network

#: An image file, or a uint8 RGB array.
Image: TypeAlias = "str | Path | Array"


@dataclass(frozen=True)
class Boxes:
    """One image's predicted boxes: (N, 4) corners as x0, y0, x1, y1, (N,) scores and (N,) box class indices."""

    corners: Array
    scores: Array
    labels: Array

    def __len__(self) -> int:
        return len(self.scores)

    def above(self, threshold: float) -> Boxes:
        kept = self.scores >= threshold
        return Boxes(self.corners[kept], self.scores[kept], self.labels[kept])


@dataclass(frozen=True)
class Predictions:
    """A model's answers for N images. An output that the model lacks is None."""

    classes: tuple[str, ...] = ()
    #: (N, C), calibrated.
    probabilities: Array | None = None
    #: A boolean mask of any finding for each image, in its own pixels.
    masks: Sequence[Array] | None = None
    box_classes: tuple[str, ...] = ()
    #: Per image, in its own pixels, the boxes that reach the run's score threshold.
    boxes: Sequence[Boxes] | None = None
    #: The same with low scores included, for average precision.
    all_boxes: Sequence[Boxes] | None = None
    #: (N,) indices of the predicted classes: the most probable, unless the run has an operating point.
    choices: Array | None = None
    #: Per image, the reasons to distrust its prediction: any of `dark`, `blurred`, `featureless` and `unfamiliar`.
    flags: Sequence[frozenset[str]] | None = None
    #: (N, C) bool, in place of `choices` where a frame may have any number of labels.
    present: Array | None = None
    mask_classes: tuple[str, ...] = ()
    #: For each image, boolean (K, H, W) masks by class.
    class_masks: Sequence[Array] | None = None
    #: (N, K): the highest probability of any pixel, by class.
    mask_scores: Array | None = None
    #: What other tasks predict, such as a size: (N, ...) arrays by name.
    values: dict[str, Array] = field(default_factory=dict)

    def __post_init__(self) -> None:
        if self.choices is None and self.present is None and self.probabilities is not None:
            object.__setattr__(self, "choices", self.probabilities.argmax(axis=1))
        if self.masks is None and (planes := self.class_masks) is not None:
            object.__setattr__(self, "masks", Deferred(lambda index: planes[index].any(axis=0), len(planes)))

    @property
    def predicted(self) -> list[str]:
        """The name of each image's predicted class. Several labels are joined with `;`."""
        if self.present is not None:
            return [";".join(compress(self.classes, row)) for row in self.present]
        return [] if self.choices is None else [self.classes[index] for index in self.choices]

    def to_frame(self) -> DataFrame:
        """A row for each image. Masks and boxes themselves are in the fields of those names."""
        from pandas import DataFrame

        columns: dict[str, Any] = {}
        if self.probabilities is not None:
            names = [f"p_{name}" for name in self.classes]
            columns = {"predicted": self.predicted, **dict(zip(names, self.probabilities.T, strict=True))}
        columns |= {f"predicted_{name}": values for name, values in self.values.items()}
        if self.masks is not None:
            columns["mask_area"] = [mask.mean() for mask in self.masks]
        if self.boxes is not None:
            columns["boxes"] = list(map(len, self.boxes))
        if self.flags is not None:
            columns["flags"] = [" ".join(sorted(own)) for own in self.flags]
        return DataFrame(columns)


@dataclass(frozen=True)
class Explanation:
    """How much each pixel of the original image speaks for a target."""

    #: (H, W) float.
    values: Array
    target: str
    #: What the model gives the target on the untouched image.
    probability: float
    #: Whether negative values speak against the target.
    signed: bool = True
    #: Facts about this map, as plain data, for its JSON file.
    details: dict[str, Any] = field(default_factory=dict)
    #: False where `probability` holds another kind of score, such as a size.
    is_probability: bool = True
    #: What `figure` calls. `Predictor.explain` sets it, since it has the image and the model.
    painter: Callable[[Explanation], Figure] | None = field(
        default=None, repr=False, compare=False, metadata={"saved": False}
    )

    def figure(self) -> Figure:
        """The picture that `gitool explain` writes. A map that has not been checked yet is checked first."""
        if self.painter is None:
            raise InputError("This explanation has no image to be drawn on. Get it from the model's explain method.")
        return self.painter(self)

    def _repr_png_(self) -> bytes | None:
        if self.painter is None:
            return None
        self.figure().savefig(buffer := BytesIO(), format="png", dpi=110)
        return buffer.getvalue()

    def __getstate__(self) -> dict[str, Any]:
        return self.__dict__ | {"painter": None}  # a model cannot be pickled


class Predictor(Protocol):
    """A trained model with its preprocessing: the one thing behind eval, predict and explain."""

    classes: tuple[str, ...]
    #: The classes that hold no finding.
    normal: tuple[str, ...]
    box_classes: tuple[str, ...]
    outputs: frozenset[Output]
    image_size: int
    model: Model

    def predict(self, images: Iterable[Image]) -> Predictions:
        """Answers in each image's own pixels."""

    def explain(
        self, image: Image, method: str | Explainer = "shap", target: str | None = None, seed: int = 0, **options: Any
    ) -> Explanation:
        """Explain `target`, by default the predicted class. `options` are the method's."""

    def frame(self, image: Image) -> Framed:
        """Decode, apply geometry and resize: uint8 (S, S, 3), and the mapping from the image to it."""

    def run(self, frames: Array) -> dict[str, Array]:
        """Apply pixel transforms and the network to uint8 (B, S, S, 3) frames.

        The keys, where the model has them: `probabilities` (B, C), calibrated; `masks` (B, S, S), from 0 to 1;
        `class_masks` (B, K, S, S); `values` (B, C), of a task that predicts numbers;
        `boxes` (B, A, 4 + K), candidates before suppression, as corners and then scores; `features` (B, D).
        """

    def choose(self, probabilities: Array) -> Array:
        """The index of each row's predicted class: the most probable, unless an operating point says otherwise."""

    def networks(self) -> Sequence[Network]:
        """The torch modules in eval mode, one for each fold. The first call imports torch."""

    def tensor(self, frames: Array) -> Tensor:
        """What those modules take for uint8 (B, S, S, 3) frames, pixel transforms applied."""
