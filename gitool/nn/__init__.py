"""Torch building blocks for models. Import this inside `build`, never where a plugin loads."""

from gitool.contracts.network import Network, class_loss
from gitool.nn.backbones import timm_backbone
from gitool.nn.checkpoints import read_checkpoint_facts
from gitool.nn.ensemble import Ensemble
from gitool.nn.normalise import Normalise
from gitool.nn.timm_weights import adapt_channels
from gitool.nn.unet import Decoder, Detail, Encoder, Gate, MaskHead, mask_loss
from gitool.nn.weights import Weights, find_weights

__all__ = [
    "Decoder",
    "Detail",
    "Encoder",
    "Ensemble",
    "Gate",
    "MaskHead",
    "Network",
    "Normalise",
    "Weights",
    "adapt_channels",
    "class_loss",
    "find_weights",
    "mask_loss",
    "read_checkpoint_facts",
    "timm_backbone",
]
