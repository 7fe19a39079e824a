"""What was drawn on a frame, and its readers for the Pascal VOC, COCO and YOLO formats."""

from __future__ import annotations

import json
import math
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Literal
from xml.etree import ElementTree

import yaml

from gitool.contracts import Box, Sample
from gitool.contracts.samples import BoxFile
from gitool.data.images import image_size
from gitool.data.names import some
from gitool.data.shapes import (
    ERASER,
    IGNORED,
    Bitmap,
    Polygon,
    Shape,
    ShapeMask,
    bitmap,
    from_runs,
    polygon,
    require_size,
)
from gitool.errors import InputError

YOLO_NAMES = ("data.yaml", "dataset.yaml", "data.yml", "classes.txt", "obj.names")
#: The size of a picture whose shapes are given in fractions of it.
FRACTIONS = (1, 1)
#: In an export, the tag of a frame whose shapes a model drew. A person accepts them by deleting it.
MODEL_LABELLED = "model-labelled"


@dataclass(frozen=True)
class Drawn:
    """One frame's annotation, and the (height, width) of the picture that it was drawn on, if the file gives it."""

    boxes: tuple[Box, ...]
    size: tuple[float, float] | None
    file: Path | None = None
    #: The outlines of its findings. One that has only a box is here as a region to ignore.
    shapes: tuple[Shape, ...] = ()
    crowds: tuple[Box, ...] = ()
    #: The labels of the frame as a whole.
    tags: tuple[str, ...] = ()
    #: The kind of each shape that is neither a box nor an area, such as `polyline`.
    skipped: tuple[str, ...] = ()
    #: How many of its findings were marked as crowds, which is how CVAT writes a brush shape.
    brushes: int = 0

    def on(self, frame: Path) -> tuple[Box, ...] | None:
        """The boxes in the frame's own pixels. They are unknown if it is unreadable, which its decoding reports."""
        return self.annotate(Sample(frame)).boxes

    def annotate(self, sample: Sample) -> Sample:
        """The sample with these boxes and crowds in its frame's own pixels, and the name of their file."""
        x = y = 1.0
        if (self.boxes or self.crowds) and self.size and all(self.size):
            try:
                height, width = image_size(sample.path)
            except InputError:
                return replace(sample, boxes=None)
            x, y = width / self.size[1], height / self.size[0]
            if self.size != FRACTIONS and not math.isclose(x, y, rel_tol=0.02):
                raise InputError(
                    f"{sample.path} is {width} x {height}, but its boxes were drawn on {self.size[1]:g} x "
                    f"{self.size[0]:g}. Use the frames that were annotated, or correct {self.file or 'the annotation'}."
                )

        def scaled(boxes: Iterable[Box]) -> tuple[Box, ...]:
            return tuple(Box(box.x0 * x, box.y0 * y, box.x1 * x, box.y1 * y, box.label) for box in boxes)

        is_rescaled = (x, y) != (1, 1) and self.size != FRACTIONS
        source = BoxFile(self.file, self.size if is_rescaled else None) if self.file else None
        return replace(sample, boxes=scaled(self.boxes), crowds=scaled(self.crowds), box_file=source)

    @property
    def has_outlines(self) -> bool:
        return any(shape.label not in (IGNORED, ERASER) for shape in self.shapes)

    def mask(self) -> ShapeMask | Literal["empty"] | None:
        """The outlines as a mask. It is unknown if the frame's findings have only boxes."""
        if self.boxes and not self.has_outlines:
            return None
        size = self.size if self.size and all(self.size) else None
        return ShapeMask(self.shapes, size, self.file) if self.shapes else "empty"


def drawing_notes(drawings: Iterable[Drawn], outlines_used: bool = False) -> list[str]:
    """Sentences that count the crowds, and whatever was drawn and is not used."""
    drawings, notes = list(drawings), []
    if crowds := sum(len(drawn.crowds) for drawn in drawings):
        notes.append(f"Crowds and other regions in which no box is learnt from or scored: {crowds:,}.")
    if brushes := sum(drawn.brushes for drawn in drawings):
        notes.append(f"Shapes marked iscrowd that were read as findings, as CVAT's brush shapes are: {brushes:,}.")
    if skipped := Counter(kind for drawn in drawings for kind in drawn.skipped):
        kinds = some(f"{kind} ({count:,})" for kind, count in sorted(skipped.items()))
        notes.append(f"Passed over what is neither a box, an area nor a label: {kinds}.")
    if not outlines_used and (outlined := sum(drawn.has_outlines for drawn in drawings)):
        notes.append(f"Frames whose polygons were read only as boxes: {outlined:,}. For masks, use coco, yolo or voc.")
    return notes


@contextmanager
def reading(path: Path, form: str) -> Iterator[None]:
    """Report any fault in a file's content as one sentence."""
    faults = (ValueError, TypeError, LookupError, AttributeError, SyntaxError, RecursionError, OverflowError)
    try:
        yield
    except (*faults, yaml.YAMLError) as error:
        cause = f"{error} is missing" if isinstance(error, KeyError) else str(error)
        raise InputError(f"{path}: not valid {form} ({cause:.120}). Correct it, or export it again.") from None


def make_box(corners: Iterable[Any], label: str) -> Box:
    x0, y0, x1, y1 = numbers = [float(value) for value in corners]
    if not all(map(math.isfinite, numbers)):
        raise ValueError("a corner is not a number")
    return Box(min(x0, x1), min(y0, y1), max(x0, x1), max(y0, y1), label.strip())


def _unknown_inside(box: Box) -> Polygon:
    x0, y0, x1, y1 = (min(max(corner, 0), 50_000) for corner in box[:4])
    return Polygon(IGNORED, (x0, y0, x1, y0, x1, y1, x0, y1))


def drawn_by_hand(blank: Drawn, rectangles: Sequence[Box], outlines: Sequence[Shape]) -> Drawn:
    """For tools in which a finding may have a rectangle, an outline or both.

    A frame with only outlines gets the boxes around them. Otherwise, a finding that lacks one of the two is a region
    to ignore for the task that needs it.
    """
    bounds = [shape.bounds() for shape in outlines if shape.label not in (IGNORED, ERASER)]
    bounds = [box for box in bounds if box.x0 < box.x1 and box.y0 < box.y1]
    boxes = [box for box in rectangles if box.label not in (IGNORED, ERASER)]
    unoutlined = [box for box in rectangles if box.label != ERASER and not _is_among(box, bounds)]
    unboxed = [box for box in bounds if boxes and not _is_among(box, boxes)]
    shapes = (*outlines, *map(_unknown_inside, unoutlined))
    return replace(blank, boxes=tuple(boxes or bounds), shapes=shapes, crowds=tuple(unboxed))


def _is_among(box: Box, others: Iterable[Box]) -> bool:
    """Whether it and another box of its class share most of the smaller one."""

    def area(x0: float, y0: float, x1: float, y1: float) -> float:
        return max(x1 - x0, 0) * max(y1 - y0, 0)

    for other in others:
        shared = area(max(box.x0, other.x0), max(box.y0, other.y0), min(box.x1, other.x1), min(box.y1, other.y1))
        if other.label == box.label and shared > min(area(*box[:4]), area(*other[:4])) / 2:
            return True
    return False


def read_voc(path: Path) -> Drawn:
    with reading(path, "Pascal VOC"):
        root = ElementTree.parse(path).getroot()
        if root.tag != "annotation":
            raise ValueError("it does not start with <annotation>")
        boxes, shapes = [], []
        for item in root.findall("object"):
            fields = {element.tag: element.text or "" for element in (*item, *item.findall("bndbox/*"))}
            corners = (fields[corner] for corner in ("xmin", "ymin", "xmax", "ymax"))
            points = [point.text for point in item.findall("polygon//*") if point.tag[0] in "xy"]
            outline = polygon(fields["name"], points) if len(points) >= 6 else None
            box = outline.bounds() if outline and "xmin" not in fields else make_box(corners, fields["name"])
            boxes.append(box)
            shapes.append(outline or _unknown_inside(box))
        size = float(root.findtext("size/height") or 0), float(root.findtext("size/width") or 0)
        return Drawn(tuple(boxes), size, path, tuple(shapes))


def with_voc_boxes(sample: Sample, path: Path) -> Sample:
    """The sample with the boxes of a Pascal VOC file, in its frame's own pixels."""
    return read_voc(path).annotate(sample)


def read_coco(path: Path, crowds: Literal["ignore", "findings"] | None = None) -> dict[str, Drawn]:
    """What is drawn on each image that the file lists, by file name.

    A crowd is a region to ignore, unless `crowds` says otherwise. CVAT marks every brush shape as one, so in its
    files those are findings.
    """
    with reading(path, "COCO"):
        document = json.loads(path.read_bytes())
        names = {category["id"]: str(category["name"]) for category in document["categories"]}
        items: dict[Any, list[Any]] = {image["id"]: [] for image in document["images"]}
        if not len({image["file_name"] for image in document["images"]}) == len(document["images"]) == len(items):
            raise ValueError("images and their ids do not pair one to one")
        for item in document["annotations"]:
            items[item["image_id"]].append(item)
        is_from_cvat = crowds is None and _is_from_cvat(path, document)

        def is_crowd(item: Any) -> bool:
            is_brush = is_from_cvat and isinstance(item.get("segmentation"), dict)
            return _is_marked(item) and crowds != "findings" and not is_brush

        return {
            image["file_name"].replace("\\", "/"): _coco_image(path, image, items[image["id"]], names, is_crowd)
            for image in document["images"]
        }


def _is_marked(item: Mapping[str, Any]) -> bool:
    return item.get("iscrowd") in (1, "1")


def _is_from_cvat(path: Path, document: Mapping[str, Any]) -> bool:
    """CVAT names its files after its subsets, leaves their licence blank, and says whether each shape is occluded."""
    subset = path.stem.removeprefix("instances_")
    has_layout = subset != path.stem and not subset[-4:].isdigit() and (path.parent.parent / "images" / subset).is_dir()
    return (
        path.stem == "instances_default"
        or has_layout
        or document.get("licenses") == [{"name": "", "id": 0, "url": ""}]
        or any("occluded" in (item.get("attributes") or ()) for item in document["annotations"])
    )


def _coco_image(
    path: Path,
    image: Mapping[str, Any],
    items: Sequence[Any],
    names: Mapping[Any, str],
    is_crowd: Callable[[Any], bool],
) -> Drawn:
    size = float(image.get("height") or 0), float(image.get("width") or 0)
    boxes, crowds, shapes, skipped = list[Box](), list[Box](), list[Shape](), list[str]()
    for item in items:
        label = names[item["category_id"]]
        outlines = _coco_outlines(label, item.get("segmentation"))
        if painted := next((shape for shape in outlines if isinstance(shape, Bitmap)), None):
            if all(size) and not math.isclose(painted.height / size[0], painted.width / size[1], rel_tol=0.02):
                raise ValueError(f"a shape of {image['file_name']} has not the image's size")
            if all(size) and (painted.height, painted.width) != size:
                outlines = [bitmap(label, painted.draw(painted[2:4], (round(size[0]), round(size[1]))))]
            size = size if all(size) else (painted.height, painted.width)
        if item.get("keypoints"):
            skipped.append("keypoints")
        if item.get("bbox") or not outlines:
            x, y, width, height = map(float, item["bbox"])
            box = make_box((x, y, x + width, y + height), label)
        else:
            x0, y0, x1, y1, _ = zip(*(shape.bounds() for shape in outlines), strict=True)
            box = make_box((min(x0), min(y0), max(x1), max(y1)), label)
        if is_crowd(item):
            crowds.append(box)
            outlines = [shape._replace(label=IGNORED) for shape in outlines]
        else:
            boxes.append(box)
        shapes += outlines or [_unknown_inside(box)]
    brushes = sum(map(_is_marked, items)) - len(crowds)
    return Drawn(tuple(boxes), size, path, tuple(shapes), tuple(crowds), skipped=tuple(skipped), brushes=brushes)


def _coco_outlines(label: str, segmentation: Any) -> list[Shape]:
    if not segmentation:
        return []
    if isinstance(segmentation, dict):
        height, width = map(int, segmentation["size"])
        require_size(height, width)
        if isinstance(segmentation["counts"], str):
            return [Bitmap(label.strip(), segmentation["counts"], height, width)]
        return [bitmap(label, from_runs(segmentation["counts"], width, height).T)]
    parts = segmentation if isinstance(segmentation[0], list) else [segmentation]
    return [polygon(label, points) for points in parts if len(points) >= 6]


def read_yolo(path: Path, names: Mapping[int, str]) -> Drawn:
    """Lines of `class x y width height`, or of a class and a polygon, in fractions of the frame."""
    boxes, shapes = [], []
    with reading(path, "YOLO"):
        for number, line in enumerate(path.read_text(encoding="utf-8-sig").splitlines(), 1):
            if not line.strip():
                continue
            index, *values = map(float, line.split())
            if len(values) < 4 or len(values) % 2 or not index.is_integer() or any(abs(v - 0.5) > 0.6 for v in values):
                raise ValueError(f"line {number} is not a class number, then x, y, width and height from 0 to 1")
            if names and int(index) not in names:
                raise ValueError(f"line {number} has class {index:g}, which is not in the list of names")
            xs, ys = values[::2], values[1::2]
            if len(values) == 4:
                xs, ys = ([centre - side / 2, centre + side / 2] for centre, side in (xs, ys))
            box = make_box((min(xs), min(ys), max(xs), max(ys)), names.get(int(index), f"{index:g}"))
            boxes.append(box)
            shapes.append(_unknown_inside(box) if len(values) == 4 else polygon(box.label, values))
    return Drawn(tuple(boxes), FRACTIONS, path, tuple(shapes))


def yolo_names(folder: Path) -> dict[int, str]:
    """The class names in the nearest list of them, in `folder` or up to two folders above it."""
    path = yolo_names_file(folder)
    return read_yolo_names(path) if path else {}


def yolo_names_file(folder: Path) -> Path | None:
    places = (above / name for above in (folder, *folder.parents[:2]) for name in YOLO_NAMES)
    return next((path for path in places if path.is_file()), None)


def read_yolo_names(path: Path) -> dict[int, str]:
    with reading(path, "as a list of YOLO class names"):
        text = path.read_text(encoding="utf-8-sig")
        is_yaml = path.suffix in (".yaml", ".yml")
        names = yaml.load(text, yaml.BaseLoader)["names"] if is_yaml else text.strip().splitlines()
        pairs = names.items() if isinstance(names, dict) else enumerate(names)
        return {int(index): name.strip() for index, name in pairs}
