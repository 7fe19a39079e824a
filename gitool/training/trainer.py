"""The one training loop.

Everything random in an epoch is drawn from the seed and the epoch's number, and the learning rate is a function of
progress. A checkpoint of the weights and the optimiser is therefore enough to resume to the very same result.
"""

from __future__ import annotations

import math
import time
from collections import defaultdict
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from gitool.errors import GitoolError, InputError
from gitool.inference.tensors import weights_of
from gitool.nn import Network
from gitool.progress import log, track
from gitool.recipe import Train
from gitool.training.batches import FrameSet
from gitool.training.checkpoint import load_state, save_state
from gitool.training.hardware import Hardware
from gitool.training.linear_head import fit_head
from gitool.training.tracking import Epoch

MAX_GRADIENT_NORM = 10.0


@dataclass
class Progress:
    """A row of history for each epoch, where epoch 0 is the head alone, and the best weights so far."""

    history: list[dict[str, Any]] = field(default_factory=list)
    epoch: int = 0
    best_epoch: int = 0
    best_loss: float = math.inf
    best_weights: dict[str, Tensor] = field(default_factory=dict)
    seconds: float = 0.0


def learning_rate(options: Train, epochs_done: float) -> float:
    warmup = min(options.warmup, options.epochs / 4)
    rise = min(1.0, epochs_done / warmup) if warmup else 1.0
    fall = {
        "cosine": 0.01 + 0.99 * (1 + math.cos(math.pi * epochs_done / options.epochs)) / 2,
        "step": 0.5 ** ((math.ceil(epochs_done) - 1) // options.halve_every),
        "constant": 1.0,
    }
    return options.lr * rise * fall[options.schedule]


def make_optimiser(network: Network, options: Train) -> torch.optim.Optimizer:
    scales = {parameter: share for module, share in network.lr_scales().items() for parameter in module.parameters()}
    alike = defaultdict(list)
    for parameter in network.parameters():
        if parameter.requires_grad:
            alike[options.weight_decay * (parameter.ndim > 1), scales.get(parameter, 1.0)].append(parameter)
    groups = [{"params": own, "weight_decay": decay, "scale": scale} for (decay, scale), own in alike.items()]
    if options.optimizer == "sgd":
        return torch.optim.SGD(groups, options.lr, momentum=options.momentum)
    adam = torch.optim.AdamW if options.optimizer == "adamw" else torch.optim.Adam
    return adam(groups, options.lr, betas=(options.momentum, 0.999), fused=True)


class Trainer:
    def __init__(
        self, network: Network, train: FrameSet, val: FrameSet, options: Train, hardware: Hardware, seed: int
    ) -> None:
        self.train, self.val, self.options, self.hardware, self.seed = train, val, options, hardware, seed
        self.network = network.to(hardware.device)
        for parameter in network.parameters():
            if parameter.ndim == 4:
                parameter.data = parameter.data.contiguous(memory_format=torch.channels_last)
        self.ema = None
        if options.averaging:
            from timm.utils import ModelEmaV3

            self.ema = ModelEmaV3(network, options.averaging)
        #: What is validated and kept: the network itself, or a moving average of it.
        self.eval_model: Any = self.ema.module if self.ema else network
        self.optimiser, self.scaler = make_optimiser(network, options), hardware.scaler()
        self.progress = Progress()
        self._clock = time.perf_counter()

    def fit(self, checkpoint: Path, head_first: bool, on_epoch: Epoch = lambda row: None) -> Progress:
        """Train, or go on from `checkpoint`, and leave the network with its best weights."""
        options, hardware = self.options, self.hardware
        if state := hardware.broadcast(lambda: load_state(checkpoint) if checkpoint.exists() else None):
            self._restore(state)
            log.info(f"Resuming after epoch {self.progress.epoch}.")
        elif options.mode == "probe" or (head_first and self.network.pretrained and hasattr(self.network, "head")):
            self._fit_head()
            self._finish_epoch({"lr": None, "train_loss": None}, checkpoint)
            on_epoch(self.progress.history[-1])
        model = hardware.distributed(self.network)
        while options.mode != "probe" and self.progress.epoch < options.epochs and not self._stalled():
            self.progress.epoch += 1
            self._finish_epoch(self._train_epoch(model), checkpoint)
            on_epoch(self.progress.history[-1])
        self.network.load_state_dict(self.progress.best_weights)
        self.network.eval()
        return self.progress

    def _stalled(self) -> bool:
        """Patience runs from when the learning rate has begun to fall: before that, validation loss is erratic."""
        since = max(self.progress.best_epoch, self.options.epochs // 4)
        return 0 < self.options.patience <= self.progress.epoch - since

    def _fit_head(self) -> None:
        if not hasattr(self.network, "head"):
            raise InputError("train.mode is probe, but this model has no linear head. Set train.mode=finetune.")

        def fitted() -> dict[str, Tensor]:
            fit_head(self.network, self.train, self.val, self.options, self.hardware)
            return weights_of(self.network.head)

        head = self.hardware.broadcast(fitted)
        for network in (self.network, self.eval_model):
            network.head.load_state_dict(head)

    def _train_epoch(self, model: torch.nn.Module) -> dict[str, Any]:
        options, hardware, epoch = self.options, self.hardware, self.progress.epoch
        order = self.train.epoch(np.random.default_rng([self.seed, epoch]), options.frames_per_group)
        rng = np.random.default_rng([self.seed, epoch, hardware.rank + 1])
        torch.manual_seed(rng.integers(2**62))
        # Batches are of even size, so that none is too small for batch norm.
        steps = max(1, min(math.ceil(len(order) / options.batch_size), len(order) // (2 * hardware.size)))
        total = torch.zeros((), device=hardware.device)
        self.network.train()
        own = (positions[hardware.rank :: hardware.size] for positions in np.array_split(order, steps))
        for step, batch in enumerate(track(self.train.batches(own, rng), f"Epoch {epoch}", steps), 1):
            rate = learning_rate(options, epoch - 1 + step / steps)
            for group in self.optimiser.param_groups:
                group["lr"] = rate * group["scale"]
            with hardware.autocast():
                loss = self.network.loss(model(batch.images), batch)
            self.optimiser.zero_grad()
            self.scaler.scale(loss).backward()
            self.scaler.unscale_(self.optimiser)
            torch.nn.utils.clip_grad_norm_(self.network.parameters(), MAX_GRADIENT_NORM)
            self.scaler.step(self.optimiser)
            self.scaler.update()
            self._average((epoch - 1) * steps + step)
            total += loss.detach()
            if step % 20 == 0:  # reading a number makes the CPU wait for the GPU
                self._check(total.item())
        return {"lr": rate, "train_loss": self._check(total.item() / steps)}

    def _average(self, step: int) -> None:
        if self.ema:
            self.ema.decay = min(self.options.averaging, step / (step + 9))  # short at first, to forget the start
            self.ema.update(self.network)

    def _check(self, loss: float) -> float:
        if not math.isfinite(loss):
            raise GitoolError(
                f"The loss became {loss} in epoch {self.progress.epoch}, so training has failed. "
                f"Lower train.lr (now {self.options.lr:g}), or set train.precision=full."
            )
        return loss

    @torch.no_grad()
    def _validate(self) -> dict[str, Any]:
        """The tasks' own losses choose the epoch where they account for all that is learnt, or else the network's."""
        self.eval_model.eval()
        steps, total, positions = defaultdict(list), 0.0, self.val.subset(self.options.frames_per_group)
        for batch in self.val.in_order(self.options.batch_size, positions):
            with self.hardware.autocast():
                outputs = self.eval_model(batch.images)
                total += self.eval_model.loss(outputs, batch).item() * len(batch.images)
            for task in self.val.store.tasks:
                if task.key in outputs:
                    steps[task].append(task.validation_step(outputs[task.key], batch))
        loss = self._check(total / len(positions))
        scores = [task.validation_scores(steps[task]) if steps[task] else {} for task in self.val.store.tasks]
        if all("loss" in own for own in scores):
            loss = sum(own["loss"] for own in scores)
        return {"val_loss": loss} | {f"val_{key}": own[key] for own in scores for key in own if key != "loss"}

    def _finish_epoch(self, row: dict[str, Any], checkpoint: Path) -> None:
        progress = self.progress
        row = {"epoch": progress.epoch, **row, **(self.hardware.broadcast(self._validate) if len(self.val) else {})}
        progress.history.append(row)
        if not len(self.val) or row["val_loss"] < progress.best_loss:
            progress.best_epoch, progress.best_loss = progress.epoch, row.get("val_loss", math.inf)
            progress.best_weights = weights_of(self.eval_model)
        progress.seconds += time.perf_counter() - self._clock
        self._clock = time.perf_counter()
        if self.hardware.is_main:
            save_state(checkpoint, self._state())
        scores = (f"{key.replace('_', ' ')} {row[key]:.3f}" for key in list(row)[2:] if row[key] is not None)
        log.info(
            f"{f'Epoch {progress.epoch}/{self.options.epochs}' if progress.epoch else 'Head'}: {', '.join(scores)}"
        )

    def _parts(self) -> dict[str, Any]:
        average = {"average": self.eval_model} if self.ema else {}
        return {"network": self.network, "optimiser": self.optimiser, "scaler": self.scaler, **average}

    def _state(self) -> dict[str, Any]:
        return {"progress": vars(self.progress), **{name: part.state_dict() for name, part in self._parts().items()}}

    def _restore(self, state: dict[str, Any]) -> None:
        self.progress = Progress(**state["progress"])
        for name, part in self._parts().items():
            part.load_state_dict(state[name])
        for parameter, moments in self.optimiser.state.items():  # a fused step assumes the parameter's memory layout
            for name, moment in moments.items():
                if moment.ndim == 4:
                    moments[name] = torch.empty_like(parameter).copy_(moment)
