"""Between NumPy and torch: pictures, devices, and weights in safetensors files, so that nothing is unpickled."""

from __future__ import annotations

import os
from pathlib import Path

import numpy as np
import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import save
from torch import Tensor, nn

from gitool.contracts import Array
from gitool.errors import InputError
from gitool.files import write_bytes
from gitool.inference.preprocess import Preprocess
from gitool.parallel import threaded


def to_tensor(pictures: Array | Tensor, device: torch.device | str = "cpu") -> Tensor:
    """uint8 (B, S, S, C) as float (B, C, S, S) from 0 to 1, channels last in memory."""
    return torch.as_tensor(pictures, device=device).permute(0, 3, 1, 2).float() / 255


def to_bytes(images: Tensor) -> Tensor:
    """The reverse of `to_tensor`, on the same device."""
    return (images * 255).round().clamp(0, 255).byte().permute(0, 2, 3, 1).contiguous()


def to_pictures(images: Tensor) -> Array:
    return to_bytes(images).cpu().numpy()


def network_input(preprocess: Preprocess, frames: Array, device: torch.device | str = "cpu") -> Tensor:
    return to_tensor(np.stack(list(threaded(preprocess.pixels, frames))), device)


def choose_device(name: str) -> torch.device:
    present = {"cuda": torch.cuda.is_available(), "mps": torch.backends.mps.is_available(), "cpu": True}
    device = torch.device(next(kind for kind, here in present.items() if here) if name == "auto" else name)
    if device.type == "cuda" and device.index is None:
        device = torch.device("cuda", int(os.environ.get("LOCAL_RANK", 0)))
    if not present[device.type] or (device.type == "cuda" and device.index >= torch.cuda.device_count()):
        raise InputError(f"The device {name} is not available on this machine. Use the device auto.")
    return device


def weights_of(network: nn.Module) -> dict[str, Tensor]:
    return {name: tensor.detach().to("cpu", copy=True).contiguous() for name, tensor in network.state_dict().items()}


def save_tensors(path: Path, tensors: dict[str, Tensor], metadata: dict[str, str] | None = None) -> None:
    write_bytes(path, save(tensors, metadata))


def load_tensors(path: Path) -> tuple[dict[str, Tensor], dict[str, str]]:
    try:
        with safe_open(path, "pt") as file:
            return {name: file.get_tensor(name).clone() for name in file.keys()}, file.metadata()  # noqa: SIM118
    except (SafetensorError, FileNotFoundError) as error:
        raise InputError(f"{path}: missing or damaged ({error}). Copy it again, or train afresh.") from None
