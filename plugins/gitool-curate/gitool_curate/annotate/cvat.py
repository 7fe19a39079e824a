"""Writes "CVAT for images 1.1": docs.cvat.ai/docs/other/xml_format."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path
from xml.etree.ElementTree import Element, ElementTree, SubElement, indent

from gitool import MODEL_LABELLED, atomic, write_json
from gitool_curate.annotate.suggestions import Suggestion, runs_of


def write(folder: Path, frames: Sequence[Suggestion], classes: Sequence[str], shapes: str, model: str) -> list[str]:
    """Write annotations.xml and labels.json, and return the steps that a person then takes."""
    root = Element("annotations")
    SubElement(root, "version").text = "1.1"
    task = SubElement(SubElement(root, "meta"), "task")
    for key, text in {"name": model, "size": str(len(frames)), "mode": "annotation"}.items():
        SubElement(task, key).text = text
    types = {**dict.fromkeys(classes, "any"), MODEL_LABELLED: "tag"}
    labels = SubElement(task, "labels")
    for name in types:
        SubElement(SubElement(labels, "label"), "name").text = name
    root.extend(_image(number, frame) for number, frame in enumerate(frames))
    indent(root)
    with atomic(folder / "annotations.xml") as partial:
        ElementTree(root).write(partial, encoding="utf-8", xml_declaration=True)
    write_json(folder / "labels.json", [{"name": name, "type": kind, "attributes": []} for name, kind in types.items()])
    return [
        f"1. In CVAT, create a task from the files in {folder / 'images'}. Paste labels.json under Labels, Raw.",
        "2. Upload annotations.xml to the task, in the format CVAT 1.1.",
        f"3. Correct the {shapes} of each frame, and delete its tag {MODEL_LABELLED} to accept it.",
        f"4. Export the task as CVAT for images 1.1, and put its annotations.xml in place of the one in {folder}.",
    ]


def _image(number: int, frame: Suggestion) -> Element:
    image = Element("image", id=str(number), name=frame.name, width=str(frame.width), height=str(frame.height))
    usual = {"source": "auto", "occluded": "0", "z_order": "0"}
    for label, pixels, left, top in frame.regions:
        place = {"left": left, "top": top, "width": pixels.shape[1], "height": pixels.shape[0]}
        shape = {"rle": ", ".join(map(str, runs_of(pixels))), **{key: str(value) for key, value in place.items()}}
        SubElement(image, "mask", {"label": label, **usual, **shape})
    for box in frame.boxes:
        corners = {key: f"{value:.2f}" for key, value in zip(("xtl", "ytl", "xbr", "ybr"), box[:4], strict=True)}
        SubElement(image, "box", {"label": box.label, **usual, **corners})
    SubElement(image, "tag", label=MODEL_LABELLED, source="auto")
    return image
