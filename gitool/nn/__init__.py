"""Torch building blocks for models. Import this inside `build`, never where a plugin loads."""

from gitool.nn.backbones import timm_backbone
from gitool.nn.network import Network, Normalise, class_loss
from gitool.nn.unet import Decoder, Detail, Encoder, MaskHead, mask_loss

__all__ = [
    "Decoder",
    "Detail",
    "Encoder",
    "MaskHead",
    "Network",
    "Normalise",
    "class_loss",
    "mask_loss",
    "timm_backbone",
]
