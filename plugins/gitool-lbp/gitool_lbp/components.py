"""The options of the transform and of the model."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING, Annotated, Any, Literal, Self

from pydantic import Field, model_validator

from gitool import Array, InputError, Model, Options, PixelTransform, Several, Task

if TYPE_CHECKING:
    from torch import Tensor

    from gitool.nn import Network

CITATION = (
    "Ojala, Pietikäinen and Mäenpää, Multiresolution gray-scale and rotation invariant texture classification with "
    "local binary patterns, IEEE TPAMI 2002"
)
Points = Annotated[Several[Annotated[int, Field(ge=1, le=253)]], Field(min_length=1, max_length=16)]
Radii = Annotated[Several[Annotated[float, Field(gt=0, le=256)]], Field(min_length=1, max_length=16)]


class Circles(Options):
    """The neighbourhoods that codes are read from."""

    points: Points = Field((8,), description="Neighbours on the circle: one number, or one for each radius.")
    radius: Radii = Field((1,), description="The circle's radius in pixels. Several give several scales.")
    per_channel: bool = Field(False, description="Code red, green and blue apart, rather than the grey image.")

    @model_validator(mode="after")
    def _paired(self) -> Self:
        if len(self.points) not in (1, len(self.radius)):
            raise ValueError("give one number of points, or one for each radius.")
        return self

    def scales(self) -> list[tuple[int, float]]:
        return list(zip(self.points * (len(self.radius) // len(self.points)), self.radius, strict=True))

    def sources(self, incoming: int) -> int:
        """How many grey images are coded at each scale."""
        if incoming != 3:
            raise InputError(f"LBP takes RGB, not {incoming} channels. Put it before the transform that adds them.")
        return 3 if self.per_channel else 1


class Lbp(Circles, PixelTransform):
    """Local binary patterns: each pixel becomes a code that says which neighbours are at least as bright as it.

    The codes equal scikit-image's. Each scale gives a channel, or one for each byte of a wider code.
    Fewer than three channels are made up to three by repeating the last.
    """

    use = "lbp"
    citation = CITATION

    method: Literal["default", "ror", "uniform"] = Field(
        "default", description="`ror` is rotation-invariant. `uniform` is too, and has only points + 2 codes."
    )
    stack: bool = Field(False, description="Keep the picture, as the first three channels.")
    stretch: bool = Field(False, description="Spread codes of under a byte over 0 to 255, so that they can be seen.")

    @model_validator(mode="after")
    def _fits(self) -> Self:
        if self.method != "uniform" and max(self.points) > 32:
            raise ValueError("a code holds at most 32 points. For more, use method: uniform.")
        return self

    def largest(self, points: int) -> int:
        return points + 1 if self.method == "uniform" else 2**points - 1

    def channels(self, incoming: int) -> int:
        planes = self.sources(incoming) * sum((self.largest(p).bit_length() + 7) // 8 for p, _ in self.scales())
        return 3 + planes if self.stack else max(3, planes)

    def build(self) -> Callable[[Array], Array]:
        from gitool_lbp.pictures import code_picture

        return partial(code_picture, self)

    def build_for_batches(self) -> Callable[[Tensor], Tensor]:
        from gitool_lbp.batches import batch_coder

        return batch_coder(self)


class HistogramCodes(Circles, PixelTransform):
    """Uniform codes plus 1, or 0 where the circle leaves the field of view: what `lbp-histogram` counts."""

    use = "lbp-histogram-codes"

    def channels(self, incoming: int) -> int:
        return self.sources(incoming) * len(self.radius)

    def build(self) -> Callable[[Array], Array]:
        from gitool_lbp.pictures import codes_in_view

        return partial(codes_in_view, self)


class LbpHistogram(Circles, Model):
    """The classical texture baseline: a linear classifier on histograms of uniform LBP codes.

    Only codes inside the field of view are counted, so the black surround and its outline are not features.
    """

    use = "lbp-histogram"
    citation = CITATION

    points: Points = Field((8, 16, 24), description="Neighbours on the circle: one number, or one for each radius.")
    radius: Radii = Field((1, 2, 3), description="The circle's radius in pixels, for each scale.")

    def training(self) -> dict[str, Any]:
        return {"mode": "probe"}

    def transforms(self) -> list[PixelTransform]:
        return [HistogramCodes(points=self.points, radius=self.radius, per_channel=self.per_channel)]

    def build(self, task: Task) -> Network:
        from gitool_lbp.network import HistogramNetwork

        bins = [points + 2 for points, _ in self.scales() for _ in range(self.sources(3))]
        return HistogramNetwork(bins, len(task.classes))
