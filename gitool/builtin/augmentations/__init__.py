"""Random changes of position, colour and device, applied to whole batches on the training device."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from importlib import import_module
from typing import TYPE_CHECKING, ClassVar

from pydantic import Field

from gitool.contracts import Batch, BatchAugmentation, Transform
from gitool.hookspecs import hookimpl

if TYPE_CHECKING:
    from numpy.random import Generator


class _Builtin(BatchAugmentation):
    #: The sibling module whose function of the same name does the work.
    module: ClassVar[str] = "batches"

    def build(self) -> Callable[[Batch, Generator], Batch]:
        return partial(getattr(import_module(f"{__name__}.{self.module}"), self.use), **dict(self))


class Flip(_Builtin):
    """Mirrors frames. An endoscope has no fixed up or left."""

    use = "flip"

    horizontal: float = Field(0.5, ge=0, le=1, description="The chance of swapping left and right.")
    vertical: float = Field(0.5, ge=0, le=1, description="The chance of swapping top and bottom.")
    diagonal: float = Field(0, ge=0, le=1, description="The chance of swapping rows and columns. Boxes stay exact.")


class Rotate(_Builtin):
    """Turns frames about their centre. Corners fill with black, and a box becomes the box around its turned oval."""

    use = "rotate"

    degrees: float = Field(180, ge=0, le=180, description="The largest turn, either way.")
    chance: float = Field(0.5, ge=0, le=1, description="The chance that a frame is turned.")


class Zoom(_Builtin):
    """Scales and shifts frames."""

    use = "zoom"

    scale: float = Field(0.2, ge=0, lt=1, description="Sizes range from 1 - scale to 1 + scale.")
    shift: float = Field(0.05, ge=0, le=0.5, description="The largest shift, as a share of the side.")
    chance: float = Field(0.5, ge=0, le=1, description="The chance that a frame is zoomed.")


class Crop(_Builtin):
    """Enlarges a random window to the whole frame. Some windows avoid every mask, and so are normal frames from the
    same endoscope: they teach a segmenter to mark nothing. A frame that loses its finding loses its label too.
    """

    use = "crop"
    module = "compose"

    smallest: float = Field(0.45, gt=0, le=1, description="The smallest window, as a share of the side.")
    chance: float = Field(0.5, ge=0, le=1, description="The chance that a frame is cropped.")
    empty: float = Field(0.25, ge=0, le=1, description="The chance that a window avoids every mask, where it can.")


class Paste(_Builtin):
    """Pastes another frame's finding, smaller and in this frame's tissue colour, with its mask and boxes.

    Every endoscope then has findings, and small ones are common. It does nothing unless the model learns from masks.
    """

    use = "paste"
    module = "compose"
    citation = "Ghiasi et al., Simple copy-paste is a strong data augmentation method, CVPR 2021."

    chance: float = Field(0.25, ge=0, le=1, description="The chance that a frame is pasted on.")
    smallest: float = Field(0.3, gt=0, le=1, description="The least scale of what is pasted.")
    decoys: float = Field(
        0.3, ge=0, le=1, description="The share that are healthy tissue, so that a seam means nothing."
    )


class Mosaic(_Builtin):
    """Joins the corners of four frames at a random point, with their masks and boxes. Such a frame has no label."""

    use = "mosaic"
    module = "compose"
    citation = "Bochkovskiy, Wang and Liao, YOLOv4, arXiv:2004.10934."

    chance: float = Field(0.3, ge=0, le=1, description="The chance that a frame becomes a mosaic.")


class Colour(_Builtin):
    """Changes exposure, contrast, saturation and white balance, gently, since colour is evidence. Black stays black."""

    use = "colour"

    brightness: float = Field(0.15, ge=0, lt=1, description="The largest change of exposure.")
    contrast: float = Field(0.15, ge=0, lt=1, description="The largest change of gamma.")
    saturation: float = Field(0.15, ge=0, le=1, description="The largest change of saturation.")
    cast: float = Field(0.04, ge=0, lt=1, description="The largest change of each channel's gain.")


class Device(_Builtin):
    """Makes each frame look as if another device took it, by its tissue colour, sharpness and contrast."""

    use = "device"
    module = "transfer"

    cast: float = Field(0.7, ge=0, le=1, description="The chance of moving towards another frame's tissue colour.")
    sharpness: float = Field(1, ge=0, le=2, description="Fine detail is scaled by up to 1 plus or minus this.")
    contrast: float = Field(0.6, ge=0, le=1, description="The largest rise in contrast. It falls by up to half that.")


class Lookalikes(_Builtin):
    """Adds what can pass for blood and is not: deep shadow beside glare, bile, and redder mucosa. Labels stay."""

    use = "lookalikes"
    module = "transfer"

    shading: float = Field(0.6, ge=0, le=2, description="The strength of uneven light, in which shadows redden.")
    bile: float = Field(0.3, ge=0, le=1, description="The chance of yellow stains, which spare any true mask.")
    redness: float = Field(0.5, ge=0, le=1, description="The largest rise in the log of red over green.")


class Transplant(_Builtin):
    """Stains healthy frames with the shape and tint of another frame's finding, and gives them its label and mask.

    Every device then has frames of both kinds. It suits findings told by colour, such as blood, and does nothing
    unless the model learns from masks.
    """

    use = "transplant"
    module = "transfer"

    chance: float = Field(0.2, ge=0, le=1, description="The chance that a frame with an empty mask is stained.")
    smallest: float = Field(1, gt=0, le=1, description="Half of the stains are shrunk, to as little as this scale.")
    faintest: float = Field(
        0.6, gt=0, le=1, description="The least strength of a stain. At 1, it has the donor's tint."
    )


@hookimpl
def gitool_transforms() -> list[type[Transform]]:
    return [Flip, Rotate, Zoom, Crop, Paste, Mosaic, Colour, Device, Lookalikes, Transplant]
