"""Fitting a network's linear head on features that are computed once."""

from __future__ import annotations

from dataclasses import replace

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from gitool.contracts import Batch
from gitool.nn import Network, class_loss
from gitool.progress import log, track
from gitool.recipe import Train
from gitool.training.batches import FrameSet
from gitool.training.hardware import Hardware

#: Strongest first, so that each fit starts from the one before. With no validation data, the middle one is taken.
PENALTIES = (3.0, 1.0, 0.3, 0.1, 0.03, 0.01, 0.001)
#: The features are all held at once, so no class gives more frames than this.
MOST_IN_CLASS = 20_000


def fit_head(network: Network, train: FrameSet, val: FrameSet, options: Train, hardware: Hardware) -> None:
    """Set `network.head` to the linear model, under the leading task's loss, whose penalty validates best."""
    features, truth = _features(network, train, "training", options, hardware)
    centre, spread = features.mean(0), features.std(0, correction=0)
    scale = spread + spread.mean() + 1e-6  # evens out the features without magnifying those that barely vary
    features.sub_(centre).div_(scale)
    weight = torch.zeros(network.head.weight.shape, requires_grad=True)
    bias = torch.zeros(len(weight), requires_grad=True)

    def fit(penalty: float) -> tuple[Tensor, Tensor]:
        optimiser = torch.optim.LBFGS([weight, bias], max_iter=50, history_size=10, line_search_fn="strong_wolfe")

        def objective() -> Tensor:
            optimiser.zero_grad()
            loss = class_loss(functional.linear(features, weight, bias), truth) + penalty / 2 * weight.square().sum()
            loss.backward()
            return loss.detach()

        optimiser.step(objective)
        unscaled = weight.detach() / scale
        return unscaled, bias.detach() - unscaled @ centre

    if len(val):
        task, (held_out, answers) = train.store.tasks[0], _features(network, val, "validation", options, hardware)
        heads = [fit(penalty) for penalty in PENALTIES]
        steps = [task.validation_step(functional.linear(held_out, *head), answers) for head in heads]
        best = heads[int(np.argmin([task.validation_scores([step])["loss"] for step in steps]))]
    else:
        best = fit(PENALTIES[len(PENALTIES) // 2])
    network.head.load_state_dict({"weight": best[0], "bias": best[1]})


@torch.no_grad()
def _features(
    network: Network, frames: FrameSet, name: str, options: Train, hardware: Hardware
) -> tuple[Tensor, Batch]:
    """The features of an epoch's frames, and one batch with their labels and weights but no images."""
    network.eval()
    features, labels, size = [], [], options.batch_size
    positions = frames.subset(options.frames_per_group, MOST_IN_CLASS)
    if len(positions) < len(frames):
        log.info(f"For the head, {len(positions):,} of {len(frames):,} {name} frames were drawn.")
    with hardware.autocast():
        for batch in track(frames.in_order(size, positions), "Features", -(-len(positions) // size)):
            features.append(network(batch.images)["features"].float().cpu())
            labels.append(batch.labels.cpu())
    weights = torch.as_tensor(frames.weights[positions])
    truth = replace(batch, images=torch.empty(0), labels=torch.cat(labels), weights=weights)
    return torch.cat(features), truth
