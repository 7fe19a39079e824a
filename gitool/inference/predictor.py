"""The one predictor, behind eval, predict and explain."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence, Sized
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import groupby
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from gitool.contracts import (
    Array,
    Explainer,
    Explanation,
    Image,
    Model,
    Predictions,
    Task,
    TaskContext,
    TaskType,
    geometry,
)
from gitool.contracts.geometry import Framed
from gitool.data.images import as_rgb
from gitool.explaining.targets import choose_target
from gitool.inference.engines import Engine, GraphEngine, TorchEngine
from gitool.inference.preprocess import Preprocess
from gitool.inference.skipping import STRETCH, stand_ins
from gitool.parallel import chunks, threaded
from gitool.progress import track
from gitool.recipe import validate
from gitool.tasks.answers import join

if TYPE_CHECKING:
    from matplotlib.figure import Figure
    from torch import Tensor

    from gitool.contracts.network import Network

#: (the image, its frame, what the network gave for it) -> the reasons to distrust that.
Flag = Callable[[Array, Array, Mapping[str, Array]], frozenset[str]]


@dataclass(frozen=True)
class Member:
    """One fitted network. A run with folds has one for each."""

    engine: Engine
    network: Callable[[], Network]
    calibration: Mapping[str, Any] = field(default_factory=dict)


class Ready(NamedTuple):
    """An image, and its frame for one predictor."""

    rgb: Array
    framed: Framed
    #: The same for frames of a video, one after another, that may take each other's answers.
    stretch: Hashable | None = None


class Answer(NamedTuple):
    predictions: Predictions
    #: Whether the network passed over this frame, which barely differs from a neighbour.
    skipped: bool


class TrainedModel:
    """Implements `gitool.Predictor`, where its methods are described."""

    def __init__(
        self,
        model: Model,
        task: Task,
        task_types: Sequence[TaskType],
        preprocess: Preprocess,
        members: Sequence[Member],
        flag: Flag | None = None,
    ) -> None:
        self.model, self.task, self.task_types = model, task, task_types
        self.preprocess, self.members, self._flag = preprocess, members, flag
        context = TaskContext(task, model, [member.calibration for member in members])
        self.tasks = [task_type.build(context) for task_type in task_types]
        names = {task_type.output: own.names for task_type, own in zip(task_types, self.tasks, strict=True)}
        self.outputs = frozenset(names)
        self.classes, self.box_classes = names.get("classes", ()), names.get("boxes", ())
        self.mask_classes, self.normal = names.get("masks", ()), self.tasks[0].normal
        self.image_size = task.image_size
        self._batch_size = min(member.engine.batch_size for member in members)
        self._workers = min(member.engine.workers for member in members)

    def frame(self, image: Image) -> Framed:
        return self.preprocess.frame(image)

    def ready(self, image: Image, stretch: Hashable | None = None) -> Ready:
        rgb = as_rgb(image)
        return Ready(rgb, self.frame(rgb), stretch)

    def run(self, frames: Array | Sequence[Array]) -> dict[str, Array]:
        parts = list(threaded(self._run, chunks(frames, self._batch_size), self._workers))
        return {key: np.concatenate([part[key] for part in parts]) for key in parts[0]}

    def _run(self, frames: Sequence[Array]) -> dict[str, Array]:
        pictures = np.stack([self.preprocess.pixels(frame) for frame in frames])
        first, *others = answers = [self.activate(own.engine(pictures), own.calibration) for own in self.members]
        if not others:
            return first
        merged = {key: np.mean([answer[key] for answer in answers], axis=0) for key in first if key != "features"}
        if "features" in first:  # each fold's features have their own meaning
            merged["features"] = np.concatenate([answer["features"] for answer in answers], axis=1)
        return merged

    def activate(self, outputs: Mapping[str, Array], calibration: Mapping[str, Any]) -> dict[str, Array]:
        """One network's outputs, and what the tasks make of them."""
        activated = dict(outputs)
        for task in self.tasks:
            activated |= task.activate(outputs[task.key], calibration)
        return activated

    def decode(self, outputs: Mapping[str, Array], mapping: geometry.Mapping, **more: Any) -> Predictions:
        """One frame's predictions, in its image's own pixels."""
        for task in self.tasks:
            more |= task.decode(outputs, mapping)
        return Predictions(**more)

    def answer(self, images: Sequence[Ready]) -> list[Predictions]:
        """The predictions for each of a batch of images."""
        batch = self._run([image.framed.image for image in images])
        return [self._for(image, {key: own[i] for key, own in batch.items()}) for i, image in enumerate(images)]

    def _for(self, image: Ready, outputs: Mapping[str, Array]) -> Predictions:
        flags = [self._flag(image.rgb, image.framed.image, outputs)] if self._flag else None
        return self.decode(outputs, image.framed.mapping, flags=flags)

    def _answer_stretch(self, images: Sequence[Ready]) -> list[Answer]:
        """For frames that follow each other in a video. Each has flags of its own, even if the network skips it."""
        outputs, answers = dict[int, dict[str, Array]](), dict[int, Predictions]()

        def judge(index: int) -> None:
            outputs[index] = {key: own[0] for key, own in self._run([images[index].framed.image]).items()}
            answers[index] = self._for(images[index], outputs[index])

        def settled(first: int, last: int) -> bool:
            one, other = answers[first], answers[last]
            return all(
                task.is_sure(one) and task.is_sure(other) and task.predicted(one) == task.predicted(other)
                for task in self.tasks
            )

        sources = stand_ins([image.framed.image for image in images], judge, settled)
        return [
            Answer(answers[index], False)
            if source == index
            else Answer(self._for(images[index], outputs[source]), True)
            for index, source in enumerate(sources)
        ]

    def stream(self, images: Iterable[Ready]) -> Iterator[Answer]:
        """The answers for one image after another, with flat memory."""

        def parts() -> Iterator[list[Ready]]:
            for stretch, own in groupby(images, lambda image: image.stretch if self._batch_size == 1 else None):
                yield from chunks(own, self._batch_size if stretch is None else STRETCH)

        def answer(part: list[Ready]) -> list[Answer]:
            if len(part) > self._batch_size:
                return self._answer_stretch(part)
            return [Answer(own, False) for own in self.answer(part)]

        for answers in threaded(answer, parts(), self._workers):
            yield from answers

    def predict(self, images: Iterable[Image] | Image) -> Predictions:
        lone = isinstance(images, str | Path) or (isinstance(images, np.ndarray) and images.ndim < 4)
        items: Any = [images] if lone else images
        answers = (answer.predictions for answer in self.stream(threaded(self.ready, items)))
        found = list(track(answers, "Predicting", len(items) if isinstance(items, Sized) else None))
        return join(found) if found else Predictions(self.classes, np.zeros((0, len(self.classes))))

    def choose(self, probabilities: Array) -> Array:
        choose = getattr(self.tasks[0], "choose", None)
        return choose(probabilities) if choose else probabilities.argmax(axis=1)

    def explain(
        self, image: Image, method: str | Explainer = "shap", target: str | None = None, seed: int = 0, **options: Any
    ) -> Explanation:
        explainer = method if isinstance(method, Explainer) else validate(Explainer, {"use": method, **options})
        picture = as_rgb(image)
        found = explainer.build()(self, picture, choose_target(self, picture, target), seed)

        def paint(explanation: Explanation) -> Figure:
            from gitool.explaining.evidence import assess
            from gitool.explaining.pictures import explanation_figure

            return explanation_figure(picture, {explainer.use: assess(self, picture, explanation, seed)})

        return replace(found, painter=paint)

    @cached_property
    def quick(self) -> TrainedModel | None:
        """This model for partly hidden frames: in 8 bits, or with class activation maps, or both. None if neither."""
        engines = [member.engine for member in self.members if isinstance(member.engine, GraphEngine)]
        if len(engines) < len(self.members):
            return None
        from gitool.inference.quick_graph import calibration_frames

        pictures = np.stack([self.preprocess.pixels(frame) for frame in calibration_frames(self.image_size)])
        quicker = [engine.quick(pictures) for engine in engines]
        if any(new is old for new, old in zip(quicker, engines, strict=True)):
            return None
        return self.with_members(
            [replace(own, engine=engine) for own, engine in zip(self.members, quicker, strict=True)]
        )

    def randomised(self, seed: int = 0) -> TrainedModel:
        """A copy that has forgotten what it learnt, for sanity checks: its last layers' weights are shuffled."""
        from copy import deepcopy

        import torch

        generator = torch.Generator().manual_seed(seed)

        def shuffled(member: Member) -> Member:
            network = deepcopy(member.network())
            tensors = list(network.parameters())
            for weights in tensors[len(tensors) * 3 // 4 - 1 :]:
                order = torch.randperm(weights.numel(), generator=generator)
                weights.data = weights.data.flatten()[order].reshape(weights.shape)
            engine = TorchEngine(lambda: network, [task.key for task in self.tasks])
            return Member(engine, lambda: network, member.calibration)

        return self.with_members([shuffled(member) for member in self.members])

    def with_members(self, members: Sequence[Member]) -> TrainedModel:
        """The same model on other networks or engines, with no flags."""
        return TrainedModel(self.model, self.task, self.task_types, self.preprocess, members)

    def networks(self) -> Sequence[Network]:
        return [member.network() for member in self.members]

    def tensor(self, frames: Array) -> Tensor:
        from gitool.inference.tensors import network_input

        return network_input(self.preprocess, frames)
