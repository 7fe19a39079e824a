"""Writes tasks with predictions for Label Studio: labelstud.io/guide/predictions."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path
from typing import Any
from xml.etree.ElementTree import Element, ElementTree, SubElement, indent

import numpy as np

from gitool import Array, atomic, write_json
from gitool_curate.annotate.suggestions import Suggestion, runs_of

#: The four widths, in bits, that the length of a brush's run may have.
WIDTHS = (3, 4, 8, 16)


def write(folder: Path, frames: Sequence[Suggestion], classes: Sequence[str], shapes: str, model: str) -> list[str]:
    """Write tasks.json and interface.txt, and return the steps that a person then takes."""
    view = Element("View")
    SubElement(view, "Image", name="image", value="$image", zoom="true")
    control = SubElement(view, "BrushLabels" if shapes == "masks" else "RectangleLabels", name="label", toName="image")
    for name in classes:
        SubElement(control, "Label", value=name)
    indent(view)
    with atomic(folder / "interface.txt") as partial:
        ElementTree(view).write(partial, encoding="utf-8", xml_declaration=False)
    tasks = [
        {
            "data": {"image": f"/data/local-files/?d=images/{frame.name}"},
            "predictions": [{"model_version": model, "result": _results(frame)}],
        }
        for frame in frames
    ]
    write_json(folder / "tasks.json", tasks)
    return [
        "1. Start Label Studio with LABEL_STUDIO_LOCAL_FILES_SERVING_ENABLED=true and "
        f"LABEL_STUDIO_LOCAL_FILES_DOCUMENT_ROOT={folder.absolute()} in its environment.",
        "2. Create a project, and paste interface.txt as the code of its labelling interface.",
        f"3. Add {folder.absolute() / 'images'} as a source storage of local files. Do not sync it. Import tasks.json.",
        f"4. Correct the {shapes} of each frame, and submit it to accept it.",
        f"5. Export the project as JSON, and put that file in {folder}.",
    ]


def _results(frame: Suggestion) -> list[dict[str, Any]]:
    values: list[tuple[str, dict[str, Any]]] = []
    for label, pixels, left, top in frame.regions:
        mask = np.zeros((frame.height, frame.width), bool)
        mask[top : top + pixels.shape[0], left : left + pixels.shape[1]] = pixels
        values.append(("brushlabels", {"format": "rle", "rle": _packed(mask), "brushlabels": [label]}))
    across, down = 100 / frame.width, 100 / frame.height
    for x0, y0, x1, y1, label in frame.boxes:
        place = {"x": x0 * across, "y": y0 * down, "width": (x1 - x0) * across, "height": (y1 - y0) * down}
        values.append(("rectanglelabels", {**place, "rotation": 0, "rectanglelabels": [label]}))
    usual = {"from_name": "label", "to_name": "image", "original_width": frame.width, "original_height": frame.height}
    return [
        {"id": f"shape{number}", "type": kind, **usual, "image_rotation": 0, "value": value}
        for number, (kind, value) in enumerate(values)
    ]


def _packed(mask: Array) -> list[int]:
    """A brush's RGBA pixels, as runs of one value. The makers' encoder comes only with their whole client library."""
    bits = [f"{mask.size * 4:032b}{8 - 1:05b}", *(f"{width - 1:04b}" for width in WIDTHS)]
    longest = 2 ** WIDTHS[-1]
    for number, pixels in enumerate(runs_of(mask)):
        for start in range(0, 4 * pixels, longest):
            length = min(4 * pixels - start, longest)
            choice = next(index for index, width in enumerate(WIDTHS) if length <= 2**width)
            bits.append(f"1{choice:02b}{length - 1:0{WIDTHS[choice]}b}{255 * (number % 2):08b}")
    return np.packbits(np.frombuffer("".join(bits).encode(), np.uint8) == ord("1")).tolist()
