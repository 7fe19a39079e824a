"""Any number of frames with known near-copies, made from the public sets' real frames.

A scene is a real frame bent so far that no other scene is a copy of it. Half of the frames are lone scenes, which cost
the search most. The others are clips of ten, and every tenth clip ends with a mirrored, turned and cropped copy.
"""

import os
from functools import cache
from pathlib import Path

import cv2
import numpy as np
from common import data
from duplicates import changed

from gitool.contracts import Array
from gitool.data.images import find_images, read_image, resize
from gitool.parallel import threaded

SIDE, CLIP = 224, 10
SOURCES = ("Kvasir-SEG/images", "EDD2020", "PolypGen-negatives", "WCEBleedGen/bleeding/Images")


@cache
def _real_frames() -> list[Array]:
    frames = (read_image(path) for name in SOURCES for path in find_images(data(name)))
    return [resize(frame, 320, 320)[48:-48, 48:-48] for frame in frames]  # clear of the surround


def scene_of(index: int) -> int:
    return index - index % CLIP if index // CLIP % 2 else index


def is_hard_copy(index: int) -> bool:
    return index % (20 * CLIP) == 2 * CLIP - 1


def frame(index: int) -> Array:
    rng, real = np.random.default_rng(scene_of(index)), _real_frames()
    angle, grid = rng.uniform(0, 2 * np.pi), np.mgrid[-1:1:7j, -1:1:7j].T
    knots = (grid + rng.normal(0, 0.11, grid.shape)) @ [[np.cos(angle), np.sin(angle)], [-np.sin(angle), np.cos(angle)]]
    knots = (knots + rng.uniform(-0.5, 0.5, 2) + 1) * SIDE / 2 + rng.normal(0, 2, 2) * (index - scene_of(index))
    places = cv2.resize(knots.astype(np.float32), (SIDE, SIDE), interpolation=cv2.INTER_CUBIC)
    bent = cv2.remap(real[rng.integers(len(real))], places, None, cv2.INTER_LINEAR, None, cv2.BORDER_REFLECT_101)  # type: ignore[call-overload]
    image = cv2.transform(bent, np.diag(rng.uniform(0.8, 1.2, 3)))
    return resize(changed(image, ("flip", "rotate", "crop"), rng), SIDE, SIDE) if is_hard_copy(index) else image


def path_of(folder: Path, index: int) -> Path:
    return folder / ("normal", "polyp")[scene_of(index) // (2 * CLIP) % 2] / f"{index}.jpg"


def make_frames(root: Path, count: int, first: int = 0) -> Path:
    """A folder of two classes. Frames are written once, and linked into each folder that has them."""
    folder = root / f"{first}+{count}"

    def write(index: int) -> None:
        kept, path = root / "frames" / f"{index}.jpg", path_of(folder, index)
        if not kept.exists():
            cv2.imwrite(str(kept), frame(index)[..., ::-1], [cv2.IMWRITE_JPEG_QUALITY, 85])
        os.link(kept, path)

    if not folder.exists():
        for made in (root / "frames", folder / "normal", folder / "polyp"):
            made.mkdir(parents=True, exist_ok=True)
        _real_frames()
        list(threaded(write, range(first, first + count)))
    return folder
