"""The `field-of-view` transform."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING, Any, ClassVar

from pydantic import Field

from gitool.contracts import Array, Geometry, Transform
from gitool.hookspecs import hookimpl

if TYPE_CHECKING:
    from gitool.contracts.geometry import Framed


class FieldOfView(Geometry):
    """Crops to the endoscope's picture, drops borders and burned-in margins, and gives every frame a round outline."""

    use = "field-of-view"
    formerly: ClassVar[dict[str, Any]] = {"warp": False}

    same_outline: bool = Field(
        True,
        description="Make every picture the same disc, so that its outline cannot give the device away. "
        "With false, each keeps its own outline.",
    )
    warp: bool = Field(
        True, description="Bend the corners into that disc. With false they are cut off, tissue and all."
    )

    def build(self) -> Callable[[Array], Framed]:
        from gitool.data.field_of_view import field_of_view

        return partial(field_of_view, same_outline=self.same_outline, warp=self.warp)


@hookimpl
def gitool_transforms() -> list[type[Transform]]:
    return [FieldOfView]
