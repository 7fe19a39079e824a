"""The one image reader, and the search for images in a folder."""

from __future__ import annotations

import os
import re
import warnings
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Protocol

import cv2
import numpy as np
from PIL import ExifTags, Image, ImageOps, UnidentifiedImageError

from gitool.contracts import Array
from gitool.data.pixels import MAX_PIXELS, to_rgb, too_large, upright, white_level
from gitool.errors import InputError
from gitool.files import OUTPUT_MARK, atomic

#: The formats that Pillow reads. TIFF and DICOM have readers of their own.
FORMATS = ("PNG", "JPEG", "BMP", "WEBP")
SUFFIXES = frozenset({".png", ".jpg", ".jpeg", ".jpe", ".jfif", ".bmp", ".tif", ".tiff", ".webp"})
#: A folder that holds one of these is gitool's own output, so its pictures are not frames.
OUTPUT_MARKS = ("run.json", "audit.json", OUTPUT_MARK)
#: A folder with more files than this is refused.
MOST_FILES = 5_000_000
DICOM_START = re.compile(rb".{128}DICM|[\x02\x08]\0[\0-\x18]\0(?:UL|OB|CS|UI|DA|.\0\0\0)", re.DOTALL)
_TIFF_START = re.compile(rb"II[*+]\0|MM\0[*+]")
_OTHER_START = re.compile(rb"\x89PNG|\xff\xd8\xff|BM.{4}\0\0\0\0|RIFF.{4}WEBP", re.DOTALL)

warnings.filterwarnings("ignore", category=Image.DecompressionBombWarning)  # MAX_PIXELS is the limit


class ImageFile(Protocol):
    """An open image file of any format."""

    #: Its pages or frames.
    total: int

    def size(self) -> tuple[int, int]: ...

    def values(self) -> Array: ...

    def frames(self) -> Iterator[Array]: ...


def read_image(path: Path | str) -> Array:
    """An image as uint8 RGB (H, W, 3), turned as its EXIF tag says. What is transparent becomes black.

    It reads PNG, JPEG, BMP, TIFF, WebP and DICOM, and refuses a file that holds several frames.
    """
    with open_image(path) as file:
        _require_one_frame(path, file)
        (rgb,) = file.frames()
        return rgb


def read_reduced(path: Path | str, least: int) -> tuple[Array, tuple[int, int]]:
    """As `read_image`, but a JPEG may be decoded smaller, down to `least` pixels a side; and its full size."""
    with open_image(path) as file:
        _require_one_frame(path, file)
        size = file.size()
        if isinstance(file, _PillowImage):
            file.reduce(least)
        (rgb,) = file.frames()
        return rgb, size if max(size) > max(rgb.shape[:2]) else rgb.shape[:2]


def read_values(path: Path | str) -> Array:
    """The values that an image stores, as (H, W) or (H, W, channels), turned as its EXIF tag says.

    Nothing is scaled: a palette image gives its indices, and alpha stays as the second or fourth channel.
    """
    with open_image(path) as file:
        _require_one_frame(path, file)
        return file.values()


def image_size(path: Path | str) -> tuple[int, int]:
    """The (height, width) that `read_image` would give, from the header alone."""
    with open_image(path) as file:
        return file.size()


def _require_one_frame(path: Path | str, file: ImageFile) -> None:
    if file.total > 1:
        raise InputError(f"{path}: it holds {file.total:,} frames, and one is needed here. Save each as its own file.")


@contextmanager
def open_image(path: Path | str) -> Iterator[ImageFile]:
    """Open a file with the reader that its first bytes call for, whatever its name."""
    try:
        with Path(path).open("rb") as file:
            start = file.read(132)
            if DICOM_START.match(start):
                from gitool.data.dicom import DicomImage

                yield DicomImage(Path(path))
            elif _TIFF_START.match(start):
                from gitool.data.tiff import open_tiff

                with open_tiff(path) as tiff:
                    yield tiff
            else:
                with Image.open(file, formats=FORMATS) as image:
                    yield _PillowImage(path, image, start)
    except Image.DecompressionBombError:
        raise too_large(path) from None
    except FileNotFoundError:
        raise InputError(f"{path}: no such file. Check the path.") from None
    except UnidentifiedImageError:
        raise InputError(f"{path}: not a PNG, JPEG, BMP, TIFF, WebP or DICOM image. Convert or remove it.") from None
    except (OSError, SyntaxError, ValueError, EOFError) as error:
        raise InputError(f"{path}: the image cannot be read ({error}). Replace or remove it.") from None


class _PillowImage:
    def __init__(self, path: Path | str, image: Image.Image, start: bytes) -> None:
        if image.width * image.height > MAX_PIXELS:
            raise too_large(path)
        self._path, self._image = path, image
        self._bits = start[24] if image.format == "PNG" else 8
        # The further pictures in a camera's JPEG are previews and depth maps.
        self.total: int = 1 if image.format == "MPO" else getattr(image, "n_frames", 1)

    def size(self) -> tuple[int, int]:
        turned = Image.Image.getexif(self._image).get(ExifTags.Base.Orientation, 1) in (5, 6, 7, 8)
        return self._image.size if turned else (self._image.height, self._image.width)

    def reduce(self, least: int) -> None:
        self._image.draft(None, (least, least))

    def values(self) -> Array:
        image = self._image
        orientation = image.getexif().get(ExifTags.Base.Orientation, 1)
        if self._bits == 16 and not image.mode.startswith("I"):  # Pillow keeps only the high byte of colour
            image.load()  # it does report damage
            bgr = cv2.imdecode(np.fromfile(self._path, np.uint8), cv2.IMREAD_UNCHANGED)
            if bgr is None or self.total > 1:
                raise ValueError("its 16-bit colour is damaged or animated")
            return upright(bgr[..., [2, 1, 0, 3][: bgr.shape[2]]], orientation)
        values = np.array(image.convert("RGB") if image.mode == "CMYK" else image)
        if image.mode == "L" and self._bits < 8:
            values //= 255 // (2**self._bits - 1)  # Pillow has stretched them
        return upright(values.astype(np.uint8) if image.mode == "1" else values, orientation)

    def frames(self) -> Iterator[Array]:
        if self.total == 1:
            yield self._deep_rgb() if self._bits == 16 else _rgb(self._image)
            return
        if self._bits == 16:
            raise ValueError("it is animated and has 16 bits")
        for index in range(self.total):
            self._image.seek(index)
            yield _rgb(self._image.copy())  # the next frame is drawn over this one, which must not be turned

    def _deep_rgb(self) -> Array:
        values = self.values()
        colour = values if values.ndim == 2 else values[..., :3]
        header = Path(self._path).read_bytes().partition(b"IDAT")[0]
        significant = re.search(rb"\0\0\0[\1-\4]sBIT([\x08-\x10])", header)
        bits = significant[1][0] if significant else None
        if bits and colour.max() >= 2**bits:  # scaled up to 16 bits, as the PNG standard asks
            bits = 16
        alpha = values[..., 3] if values.shape[2:] == (4,) else None
        return to_rgb(colour, white_level(self._path, [colour], bits), alpha)


def _rgb(image: Image.Image) -> Array:
    ImageOps.exif_transpose(image, in_place=True)
    if image.has_transparency_data:
        black = Image.new("RGBA", image.size, "black")
        return np.array(Image.alpha_composite(black, image.convert("RGBA")).convert("RGB"))
    return np.array(image if image.mode == "RGB" else image.convert("RGB"))


def as_rgb(image: Path | str | Array) -> Array:
    """Read a file, or check an array."""
    if isinstance(image, str | Path):
        return read_image(image)
    array = np.asarray(image)
    if array.dtype != np.uint8 or array.ndim != 3 or array.shape[2] != 3 or not array.size:
        raise InputError(f"An image array must be uint8 RGB, shaped (H, W, 3), not {array.dtype} {array.shape}.")
    return np.ascontiguousarray(array)


def resize(image: Array, height: int, width: int) -> Array:
    """Stretch a whole picture to a size, averaging where it shrinks."""
    if image.shape[:2] == (height, width):
        return image
    shrinks = image.shape[0] > height or image.shape[1] > width
    return cv2.resize(image, (width, height), interpolation=cv2.INTER_AREA if shrinks else cv2.INTER_LINEAR)


def shrink(image: Array, side: int) -> Array:
    """The picture, at most `side` pixels each way."""
    scale = min(1, side / max(image.shape[:2]))
    return resize(image, *(max(1, round(length * scale)) for length in image.shape[:2]))


def write_image(path: Path, image: Array) -> None:
    """Save uint8 grey or RGB in the format that the suffix names, with no metadata."""
    with atomic(path) as partial:
        Image.fromarray(image).save(partial, quality=95, subsampling=0, lossless=True, compress_level=3)


def natural_key(path: Path | str) -> tuple[list[str | int], str]:
    """Sorts frame2 before frame10."""
    parts = re.split(r"([0-9]+)", str(path).casefold())
    return [int(part) if i % 2 else part for i, part in enumerate(parts)], str(path)


def find_files(folder: Path) -> list[Path]:
    """Every file under a folder in natural order, less what is hidden. Links are followed, but not in circles."""
    found = []

    def visit(current: Path, above: Collection[Path]) -> None:
        if (real := current.resolve()) in above:
            return
        with os.scandir(current) as entries:
            for entry in entries:
                if entry.name.startswith(".") or entry.name in ("__MACOSX", "@eaDir", "Thumbs.db"):
                    continue
                if not entry.is_dir():
                    found.append(current / entry.name)
                elif not any((current / entry.name / mark).exists() for mark in OUTPUT_MARKS):
                    visit(current / entry.name, {*above, real})
                if len(found) > MOST_FILES:
                    raise InputError(f"{folder} holds over {MOST_FILES:,} files. Give a part of it, or a table.")

    visit(folder, ())
    return sorted(found, key=natural_key)


def is_image(path: Path) -> bool:
    """Whether a file is named as an image, or else begins as one."""
    if path.suffix.lower() in SUFFIXES:
        return True
    if path.suffix.lower() in (".txt", ".xml", ".json", ".csv") or not path.is_file():
        return False
    with path.open("rb") as file:
        start = file.read(132)
    return bool(_OTHER_START.match(start) or _TIFF_START.match(start)) and not DICOM_START.match(start)


def find_images(folder: Path) -> list[Path]:
    """Every image under a folder, whatever its extension, in natural order."""
    return [path for path in find_files(folder) if is_image(path)]
