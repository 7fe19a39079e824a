"""The torch module of `unet`."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from gitool.contracts import Batch, Task
from gitool.nn import Decoder, Encoder, Gate, MaskHead, Network, class_loss, mask_loss

if TYPE_CHECKING:
    from gitool.builtin.unet import Unet

#: The share of training steps that see frames at the size at which they are predicted.
FULL_SIZE_STEPS = 0.15


class UnetNetwork(Network):
    """The class is read from the means of the encoder's last map and the decoder's, so it uses the whole U."""

    def __init__(self, options: Unet, task: Task) -> None:
        super().__init__()
        self.outputs = options.outputs(task)
        self.encoder = Encoder(options.encoder, task, **options.start())
        self.encoder_lr = options.encoder_lr if self.encoder.pretrained else 1.0
        self.train_scale = options.train_scale
        self.decoder = Decoder(self.encoder.channels, options.width)
        if "masks" in self.outputs:
            self.masks = MaskHead(options.width, task.image_size, task.mask_channels)
        has_gate = options.gate and "masks" in self.outputs
        self.gate = Gate(self.encoder.channels[-1], task.mask_channels) if has_gate else None
        if "classes" in self.outputs:
            self.classifier = nn.Linear(self.encoder.channels[-1] + options.width, len(task.classes))

    def _for_this_step(self, images: Tensor) -> Tensor:
        patch = self.encoder.patch
        if not self.training or patch is None or torch.rand(()) < FULL_SIZE_STEPS:
            return images
        side = max(round(images.shape[-1] * self.train_scale / patch), 1) * patch
        return (
            images
            if side == images.shape[-1]
            else functional.interpolate(images, side, mode="bilinear", antialias=True)
        )

    def forward(self, images: Tensor) -> dict[str, Any]:
        maps = self.encoder(self._for_this_step(images))
        decoded = self.decoder(maps)
        outputs = {"features": torch.cat([maps[-1].mean((2, 3)), decoded.mean((2, 3))], dim=1)}
        if "masks" in self.outputs:
            outputs["masks"] = outputs["ungated"] = self.masks(decoded)
        if self.gate:
            outputs["presence"] = self.gate(maps[-1], outputs["ungated"])
            outputs["masks"] = torch.minimum(outputs["ungated"], outputs["presence"][..., None, None])
        if "classes" in self.outputs:
            outputs["logits"] = self.classifier(outputs["features"])
        return outputs

    def loss(self, outputs: dict[str, Any], batch: Batch) -> Tensor:
        losses = {"logits": class_loss, "ungated": mask_loss, "presence": Gate.loss}
        return torch.stack([loss(outputs[key], batch) for key, loss in losses.items() if key in outputs]).sum()

    def lr_scales(self) -> dict[nn.Module, float]:
        return {self.encoder: self.encoder_lr}

    def feature_layers(self) -> Sequence[nn.Module]:
        return [self.encoder.last, self.decoder]
