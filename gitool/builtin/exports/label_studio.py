"""Label Studio's JSON export: a list of tasks, each with the annotations of one frame, in percent of its size."""

from __future__ import annotations

import json
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any
from urllib.parse import parse_qs, unquote, urlsplit

import numpy as np

from gitool.builtin.exports.contents import Contents
from gitool.builtin.exports.signs import is_label_studio
from gitool.contracts import Array, Box
from gitool.data.annotations import MODEL_LABELLED, Drawn, drawn_by_hand, make_box, reading
from gitool.data.images import SUFFIXES
from gitool.data.names import counted
from gitool.data.shapes import Shape, bitmap, ellipse, polygon, rectangle, require_size

#: The class of a region that was given none.
UNNAMED = "finding"


def read(found: Contents) -> None:
    unfinished, repeated = set(), 0
    for file in found.manifests(is_label_studio):
        with reading(file, "Label Studio JSON"):
            for task in json.loads(file.read_bytes()):
                name = _image_name(task["data"])
                done = [own for own in task.get("annotations") or () if not own.get("was_cancelled")]
                if not done:
                    unfinished.add(found.find(name, file))
                    continue
                repeated += len(done) > 1
                chosen = max(
                    reversed(done), key=lambda own: (bool(own.get("ground_truth")), own.get("updated_at") or "")
                )
                drawn = _drawn(file, chosen["result"])
                if chosen.get("parent_prediction") and not chosen.get("lead_time"):  # copied in bulk, never opened
                    drawn = replace(drawn, tags=(*drawn.tags, MODEL_LABELLED))
                found.add(name, drawn)
    if unfinished := unfinished - {None, *found.drawn}:
        found.frames = [frame for frame in found.frames if frame not in unfinished]
        found.notes.append(f"Left out {counted(len(unfinished), 'frame')} whose task was skipped or not annotated.")
    if repeated:
        found.notes.append(
            f"Frames with several annotations, of which the ground truth or else the latest was read: {repeated:,}."
        )


def _image_name(data: Mapping[str, Any]) -> str:
    """The path within an upload's or a local file's address."""
    names = {}
    for key, value in data.items():
        address = urlsplit(str(value))
        names[key] = parse_qs(address.query).get("d", [unquote(address.path)])[0]
    pictures = [name for name in names.values() if Path(name).suffix.lower() in SUFFIXES]
    return pictures[0] if pictures and "image" not in names else names["image"]


def _drawn(file: Path, results: Sequence[Any]) -> Drawn:
    regions = defaultdict(list)  # a shape and its label may be two results with one id
    for number, result in enumerate(results):
        regions[result.get("id", number)].append(result)
    boxes, outlines, tags, skipped = list[Box](), list[Shape](), list[str](), list[str]()
    size = (0.0, 0.0)
    for parts in regions.values():
        kinds = [part["type"].removesuffix("labels") for part in parts]
        kind = next((kind for kind in kinds if kind in ("rectangle", "polygon", "ellipse", "brush")), None)
        if kind is None:
            choices = [name for part in parts if part["type"] == "choices" for name in part["value"]["choices"]]
            is_of_the_frame = set(kinds) == {"choices"}
            tags += [name.strip() for name in choices if is_of_the_frame]
            skipped += [] if is_of_the_frame else [kinds[0] or "labels"]
            continue
        shape = parts[kinds.index(kind)]
        size = float(shape["original_height"]), float(shape["original_width"])
        labels = [
            name for part in parts if part["type"].endswith("labels") for name in part["value"].get(part["type"], ())
        ]
        skipped += ["attribute" for part in parts if part is not shape and part["type"] != "labels"]
        for label in labels or [UNNAMED]:
            if kind == "rectangle":
                boxes.append(_box(label, shape["value"], size))
            else:
                outlines.append(_outline(kind, label, shape["value"], size))
    return drawn_by_hand(Drawn((), size, file, tags=tuple(tags), skipped=tuple(skipped)), boxes, outlines)


def _in_pixels(pairs: Any, size: tuple[float, float]) -> Array:
    return (np.array(pairs, float) * [size[1], size[0]] / 100).round(3)


def _box(label: str, value: Mapping[str, Any], size: tuple[float, float]) -> Box:
    corner, sides = _in_pixels([[value["x"], value["y"]], [value["width"], value["height"]]], size)
    box = make_box((*corner, *(corner + sides)), label)
    return rectangle(box, value["rotation"], corner).bounds() if value.get("rotation") else box


def _outline(kind: str, label: str, value: Mapping[str, Any], size: tuple[float, float]) -> Shape:
    if kind == "polygon":
        return polygon(label, _in_pixels(value["points"], size).ravel())
    if kind == "ellipse":
        centre, radii = _in_pixels([[value["x"], value["y"]], [value["radiusX"], value["radiusY"]]], size)
        return ellipse(label, centre, radii, value.get("rotation") or 0)
    alpha = _unpack(value["rle"], round(size[0]), round(size[1]))[..., 3]
    return bitmap(label, alpha > alpha.max() / 2)


def _unpack(packed: Sequence[int], height: int, width: int) -> Array:
    """A brush's (H, W, 4) RGBA pixels.

    The bits give the number of values, their width, and four widths for a run's length. Each run then has a flag for
    whether one value repeats, which of the four widths it uses, its length less one, and its value or values.
    """
    require_size(height, width)
    bits, place = "".join(f"{byte:08b}" for byte in packed), 0

    def take(count: int) -> int:
        nonlocal place
        place += count
        if place > len(bits):
            raise ValueError("a brush shape is cut short")
        return int(bits[place - count : place], 2)

    values, filled = np.zeros(height * width * 4, np.uint8), 0
    if take(32) != len(values):
        raise ValueError("a brush shape has not the image's size")
    depth, widths = take(5) + 1, [take(4) + 1 for _ in range(4)]
    while filled < len(values):
        repeats, length = take(1), take(widths[take(2)]) + 1
        values[filled : filled + length] = take(depth) if repeats else [take(depth) for _ in range(length)]
        filled += length
    return values.reshape(height, width, 4)
