"""Writes review.html: one file that holds its own pictures, and works offline."""

from __future__ import annotations

import base64
import hashlib
import math
from collections.abc import Sequence
from importlib.resources import files
from pathlib import Path
from typing import Any
from urllib.parse import quote

import cv2
import jinja2

from gitool import RESERVED_LABELS, Listing, atomic, read_image, threaded, track
from gitool_curate.review.frames import Reviewed, label_order, mask_order, unlabelled_order

#: The page's pictures share about this many pixels, so that it opens quickly however many there are.
PIXELS = 400_000_000
LARGEST, SMALLEST = 448, 96
#: The first frames of each list get the largest pictures, since they are the ones that will be looked at.
FIRST = 200
#: Pictures are stored in batches, which the page unpacks when it first shows one.
BATCH = 100
#: A browser can show these files itself, at their full size.
SHOWN_WHOLE = (".jpg", ".jpeg", ".png", ".bmp", ".webp")


def write_page(
    file: Path, name: str, listing: Listing, frames: Sequence[Reviewed], classes: Sequence[str], notes: Sequence[str]
) -> None:
    queues = _queues(frames)
    facts = [(frame.path, frame.digest, frame.labels) for frame in frames]
    data = {
        # A browser keeps decisions under this, so a page that is made again for the same frames still has them.
        "id": hashlib.sha256(ascii(facts).encode()).hexdigest()[:12],
        "name": name,
        "root": listing.root.as_uri().rstrip("/") + "/",
        "classes": list(classes),
        "reserved": sorted(RESERVED_LABELS),
        "multiLabel": listing.has_several_labels,
        "batch": BATCH,
        "queues": queues,
        "frames": [_facts(frame, listing.root) for frame in frames],
    }
    first = {index for queue in queues for index in queue["frames"][:FIRST]}
    side = min(max(round(math.sqrt(PIXELS / len(frames))), SMALLEST), LARGEST)
    made = threaded(lambda i: _thumbnail(frames[i].sample.path, LARGEST if i in first else side), range(len(frames)))
    script = _own("page.js")
    environment = jinja2.Environment(autoescape=True, undefined=jinja2.StrictUndefined)
    page = environment.from_string(_own("page.html")).stream(
        data=data,
        notes=notes,
        style=_own("page.css"),
        script=script,
        script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
        thumbnails=track(made, "Writing the page", len(frames)),
    )
    with atomic(file) as partial:
        page.dump(str(partial), "utf-8", "replace")


def _own(name: str) -> str:
    return files("gitool_curate.review").joinpath(name).read_text(encoding="utf-8")


def _queues(frames: Sequence[Reviewed]) -> list[dict[str, Any]]:
    """The page's lists. `consulted` is whether a model ordered the list, or suggests labels in it."""

    def queue(title: str, indices: list[int], masks: bool = False) -> dict[str, Any]:
        consulted = masks or any(frames[index].suggested is not None for index in indices)
        is_ranked = consulted and title != "Unlabelled"
        order = "The most suspect come first." if is_ranked else ""
        return {"title": title, "frames": indices, "order": order, "masks": masks, "consulted": consulted}

    queues = [
        queue("Labels", label_order(frames)),
        queue("Masks", mask_order(frames), masks=True),
        queue("Unlabelled", unlabelled_order(frames)),
    ]
    return [own for own in queues if own["frames"]]


def _facts(frame: Reviewed, root: Path) -> dict[str, Any]:
    path = frame.sample.path
    url = (
        quote(frame.path, errors="surrogateescape") if root / frame.path == path != Path(frame.path) else path.as_uri()
    )
    return {
        "path": frame.path,
        "url": url if path.suffix.lower() in SHOWN_WHOLE else "",
        "shape": round(frame.size[1] / frame.size[0], 4),
        "labels": frame.labels,
        "copies": frame.copies,
        "reason": "An earlier review settled this label." if frame.checked else frame.reason,
        "hasMask": frame.sample.mask is not None,
        "outline": frame.outline,
        "maskReason": frame.mask_doubt.reason if frame.mask_doubt else "",
    }


def _thumbnail(path: Path, side: int) -> str:
    picture = read_image(path)
    scale = min(1, side / max(picture.shape[:2]))
    size = [max(1, round(length * scale)) for length in picture.shape[1::-1]]
    small = cv2.cvtColor(cv2.resize(picture, size, interpolation=cv2.INTER_AREA), cv2.COLOR_RGB2BGR)
    return base64.b64encode(cv2.imencode(".webp", small, [cv2.IMWRITE_WEBP_QUALITY, 70])[1].tobytes()).decode()
