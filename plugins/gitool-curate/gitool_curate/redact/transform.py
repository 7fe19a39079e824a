"""The `redact` transform."""

from __future__ import annotations

from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

from pydantic import Field

from gitool import Geometry, LocalPath

if TYPE_CHECKING:
    from gitool import Array, Framed


class Redact(Geometry):
    """Paints burned-in text black, in the margins and over the tissue. A person must still check the result.

    It moves no pixel, and runs before the frame is resized, while small letters can still be found. It sees one frame
    at a time: `gitool redact` and `gitool frames` also cover what stays still across a video.
    """

    use = "redact"
    citation = "PaddlePaddle authors. PP-OCRv6 small text detector. github.com/PaddlePaddle/PaddleOCR"

    weights: LocalPath | None = Field(
        None, description="A copy of the text detector's ONNX file. By default, it is downloaded once."
    )
    thorough: bool = Field(True, description="Look at each frame in three ways, which finds smaller and fainter text.")

    @classmethod
    def example(cls, folder: Path) -> dict[str, Any]:
        from gitool_curate.redact.example import write_green_detector

        return {"weights": write_green_detector(folder / "green.onnx")}

    def build(self) -> Callable[[Array], Framed]:
        from gitool import Framed, Mapping
        from gitool_curate.redact.boxes import cover
        from gitool_curate.redact.detector import load_detector

        detector = load_detector(self.weights)

        def redact(rgb: Array) -> Framed:
            return Framed(cover(rgb, detector.find(rgb, self.thorough)), Mapping.resize(rgb.shape, rgb.shape))

        return redact
