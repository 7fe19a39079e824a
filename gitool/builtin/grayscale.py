"""The transform `grayscale`."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING

from gitool.contracts import Array, PixelTransform, Transform
from gitool.errors import InputError
from gitool.hookspecs import hookimpl

if TYPE_CHECKING:
    from torch import Tensor


class Grayscale(PixelTransform):
    """Replaces colour with Pillow's grey, on all three channels, so that pretrained networks still apply."""

    use = "grayscale"

    def channels(self, incoming: int) -> int:
        if incoming != 3:
            raise InputError(f"grayscale needs 3 channels, and gets {incoming}. Put it earlier under transforms.")
        return 3

    def build(self) -> Callable[[Array], Array]:
        import numpy as np
        from PIL import Image

        return lambda image: np.array(Image.fromarray(image).convert("L").convert("RGB"))

    def build_for_batches(self) -> Callable[[Tensor], Tensor]:
        def grey(pictures: Tensor) -> Tensor:
            red, green, blue = pictures.int().split(1, dim=3)
            return ((19595 * red + 38470 * green + 7471 * blue + 32768) >> 16).byte().expand(-1, -1, -1, 3)

        return grey


@hookimpl
def gitool_transforms() -> list[type[Transform]]:
    return [Grayscale]
