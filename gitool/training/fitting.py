"""One fit, from a partition to a saved model: balance, train, export, calibrate. Test frames play no part."""

from __future__ import annotations

import time
from collections.abc import Sequence
from copy import deepcopy
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
import torch

from gitool.contracts import Array, Balance, Block, Frame, Predictions, Task, TaskType, TrainingSet
from gitool.files import write_bytes, write_csv
from gitool.inference.bfloat16 import Bfloat16Engine, has_bfloat16
from gitool.inference.engines import OnnxEngine, TorchEngine
from gitool.inference.graph import export_graph
from gitool.inference.precision import TIE, agreement, passes
from gitool.inference.predictor import Member, TrainedModel
from gitool.inference.run import GRAPH, WEIGHTS
from gitool.inference.tensors import save_tensors, weights_of
from gitool.nn import Network
from gitool.progress import log
from gitool.recipe import Recipe
from gitool.training.batches import FrameSet
from gitool.training.calibration import calibrate
from gitool.training.hardware import Hardware
from gitool.training.store import FrameStore
from gitool.training.tracking import Epoch
from gitool.training.trainer import Progress, Trainer

#: A smaller network gains too little from bfloat16.
FEWEST_WEIGHTS = 1_000_000


@dataclass(frozen=True)
class Fitted:
    #: For run.json.
    facts: dict[str, Any]
    history: list[dict[str, Any]]
    #: What the balancer has to show.
    blocks: Sequence[Block]
    #: The calibrated model's answers for the validation frames, if there are any.
    validation: Predictions | None


class Fitter:
    """`task_types` are those that the model predicts. The store has all that it learns from."""

    def __init__(
        self,
        recipe: Recipe,
        task: Task,
        task_types: Sequence[TaskType],
        store: FrameStore,
        parts: tuple[Array, Array],
        hardware: Hardware,
        folder: Path,
    ) -> None:
        assert recipe.model is not None
        self.recipe, self.model, self.task, self.task_types = recipe, recipe.model, task, task_types
        self.store, self.hardware, self.folder, (self.train, self.val) = store, hardware, folder, parts
        torch.manual_seed(recipe.seed)
        self.network: Network = self.model.build(task)
        self.stages: list[Progress] = []

    def run(self, on_epoch: Epoch) -> Fitted | None:
        """Fit, and write the model's files. Under torchrun, only the main process does so and returns a result."""
        self._check_loss()
        began = time.perf_counter()
        balance = self._balance()
        balancing = time.perf_counter() - began
        self._train(balance, "checkpoint", on_epoch)
        if not self.hardware.is_main:
            return None
        member, graph = self._member(self.network.cpu())
        in_bfloat16 = self._calibrate_in_bfloat16(member)
        calibration, validation = in_bfloat16 or self._calibrate(member)
        last = self.stages[-1]
        save_tensors(self.folder / WEIGHTS, weights_of(self.network))
        write_csv(self.folder / "history.csv", list(last.history[-1]), (row.values() for row in last.history))
        if graph:
            write_bytes(self.folder / GRAPH, graph)
        training = {
            "seconds": round(balancing + last.seconds, 1),
            "epochs": last.epoch,
            "best_epoch": last.best_epoch,
            "head_first": self.stages[0].history[0]["epoch"] == 0,
            "parameters": sum(parameter.numel() for parameter in self.network.parameters()),
            "device": self.hardware.device.type,
            "mixed_precision": self.hardware.mixed,
        }
        facts: dict[str, Any] = {
            "calibration": calibration,
            "engine": "onnx" if graph else "torch",
            "training": training,
        }
        facts["bfloat16"] = in_bfloat16 is not None
        return Fitted(facts, last.history, balance.blocks, validation)

    @torch.no_grad()
    def _check_loss(self) -> None:
        batch, network = FrameSet(self.store, self.train[:2], torch.device("cpu")).batch(np.arange(1)), self.network
        for task in self.store.tasks:
            task.check_loss(lambda own: network.loss(network.eval()(own.images), own), batch)

    def _balance(self) -> Balance:
        store, train = self.store, self.train
        samples = [store.samples[index] for index in train]
        names = store.tasks[0].classes_of(samples)
        if self.recipe.balance is None or names is None:
            return Balance()

        def fit_unbalanced() -> None:
            self._train(Balance(), "checkpoint-unbalanced", lambda row: None)

        if not self.hardware.is_main:  # it hears either that the balancer wants a fit, or the balancer's answer
            while (answer := self.hardware.broadcast(Balance)) is None:
                fit_unbalanced()
            return answer

        @cache
        def fit() -> TrainedModel:
            self.hardware.broadcast(lambda: None)
            fit_unbalanced()
            return self._predictor(self._member(deepcopy(self.network).cpu())[0])

        def frame(position: int) -> Frame:
            stored = store.frame(train[position])
            return replace(stored, image=stored.image.copy())

        classes = (*self.task.classes, *sorted(set(names) - set(self.task.classes)))
        labels, rng = np.array([classes.index(name) for name in names]), np.random.default_rng(self.recipe.seed)
        balance = self.recipe.balance.build()(TrainingSet(samples, classes, labels, frame, fit, rng, self.folder))
        self.hardware.broadcast(lambda: replace(balance, blocks=[]))
        return balance

    def _train(self, balance: Balance, checkpoint: str, on_epoch: Epoch) -> None:
        device = self.hardware.device
        train = FrameSet(self.store, self.train, device, balance, self.recipe.augment)
        val = FrameSet(self.store, np.random.default_rng(0).permutation(self.val), device)  # batches mix the classes
        trainer = Trainer(self.network, train, val, self.recipe.train, self.hardware, self.recipe.seed)
        self.stages.append(trainer.fit(self.folder / f"{checkpoint}.safetensors", not self.stages, on_epoch))

    def _member(self, network: Network) -> tuple[Member, bytes | None]:
        examples = self.train[np.linspace(0, len(self.train) - 1, 3).astype(int)]
        keys = [task.key for task in self.store.tasks]
        graph = export_graph(network, keys, self.store.pictures(examples.tolist()))
        device = str(self.hardware.device)
        engine = OnnxEngine(graph) if graph and device == "cpu" else TorchEngine(lambda: network, keys, device)
        return Member(engine, lambda: network), graph

    def _predictor(self, member: Member) -> TrainedModel:
        return TrainedModel(self.model, self.task, self.task_types, self.store.preprocess, [member])

    def _calibrate_in_bfloat16(self, member: Member) -> tuple[dict[str, Any], Predictions | None] | None:
        """As `_calibrate`; or None unless bfloat16 is allowed, is worth it here, and agrees with full precision."""
        is_large = sum(parameter.numel() for parameter in self.network.parameters()) >= FEWEST_WEIGHTS
        allowed = self.recipe.train.precision != "full" and len(self.val)
        if not (allowed and is_large and isinstance(member.engine, OnnxEngine) and has_bfloat16()):
            return None
        try:
            engine = Bfloat16Engine(member.engine.graph)
            trial = engine(self.store.pictures([self.val[0]]))
        except RuntimeError as error:  # a plugin's network may use an operator that OpenVINO lacks
            log.debug("The graph cannot run in bfloat16: %s", error)
            return None
        if list(trial) != member.engine.names or not all(np.isfinite(own).all() for own in trial.values()):
            return None
        calibration, validation = self._calibrate(replace(member, engine=engine))
        frames = [(self.store.samples[index].path, self.store.samples[index].label or "") for index in self.val]
        if not passes(agreement(self._predictor(replace(member, calibration=calibration)), engine, frames, TIE)):
            log.info("bfloat16 changes this model's answers on the validation frames, so it runs in full precision.")
            return None
        return calibration, validation

    def _calibrate(self, member: Member) -> tuple[dict[str, Any], Predictions | None]:
        wanted = self.recipe.operating_point
        point = (wanted.target, wanted.sensitivity) if wanted else None
        return calibrate(self._predictor(member), self.store, self.val, point)
