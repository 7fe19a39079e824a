"""Reading the tensors in anyone's checkpoint, without running any code that the file may hold."""

from __future__ import annotations

import warnings
from collections import OrderedDict
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

import torch
from safetensors.torch import load_file
from torch import Tensor

from gitool.errors import InputError

#: Files from before PyTorch 1.6 cannot be asked which classes they name, and these are the usual ones.
_USUAL_CLASSES = ("argparse.Namespace", "numpy.core.multiarray.scalar", "numpy._core.multiarray.scalar", "numpy.dtype")


class _Record:
    """Stands in for a class that the file names. It gives a dictionary, which takes both items and attributes."""

    def __new__(cls, *arguments: object) -> Any:
        return OrderedDict()


class _Ignored:
    """Stands in for NumPy's classes, whose state is not a dictionary."""

    def __init__(self, *arguments: object) -> None:
        pass

    def __setstate__(self, state: object) -> None:
        pass


def read_checkpoint(file: Path) -> dict[str, Tensor]:
    """Every tensor in a safetensors or PyTorch file, under the dotted path of the keys that lead to it."""
    if not file.is_file():
        raise InputError(f"{file}: no such file. Give model.weights a .safetensors, .pth, .pt or .ckpt file.")
    try:
        found = _tensors(load_file(file) if _is_safetensors(file) else _unpickle(file), ())
        tensors = {name.replace("_orig_mod.", ""): tensor for name, tensor in found}  # torch.compile adds that
    except Exception as error:
        raise InputError(
            f"{file} is damaged, or holds something other than weights that can be read without running its code. "
            "Copy it again, or save the network's state_dict() alone."
        ) from error
    if not tensors:
        raise InputError(f"{file} holds something other than weights: it has no tensors. Give a checkpoint.")
    return tensors


def read_checkpoint_facts(file: Path) -> Any:
    """All that a PyTorch file holds, such as class names beside the weights, or None if it is no such file.

    Each object in it becomes an inert dictionary with that object's attributes. No code in the file is run.
    """
    with suppress(Exception):
        return _unpickle(file)
    return None


def _is_safetensors(file: Path) -> bool:
    with file.open("rb") as stream:
        return stream.read(9)[8:] == b"{"


def _unpickle(file: Path) -> Any:
    """Use torch's restricted reader. Training arguments and the like become inert, and nothing is imported."""
    names = set(_USUAL_CLASSES)
    with suppress(ValueError):
        names.update(torch.serialization.get_unsafe_globals_in_checkpoint(file))
    stand_ins: list[Any] = [(_Ignored if name.startswith("numpy.") else _Record, name) for name in names]
    with torch.serialization.safe_globals(stand_ins), warnings.catch_warnings(), file.open("rb") as stream:
        warnings.simplefilter("ignore")
        return torch.load(stream, map_location="cpu", weights_only=True)


def _tensors(value: Any, path: tuple[str, ...]) -> Iterator[tuple[str, Tensor]]:
    if isinstance(value, Tensor):
        yield ".".join(path), value.detach().float() if value.is_floating_point() else value
        return
    if hasattr(value, "_modules"):  # a whole network was saved, not its state_dict
        value = {**value._parameters, **value._buffers, **value._modules}
    elif isinstance(value, list | tuple):
        value = dict(enumerate(value))
    if isinstance(value, Mapping):
        for key, item in value.items():
            yield from _tensors(item, (*path, str(key)))
