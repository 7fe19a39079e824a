"""Redaction: what Tesseract still reads of text drawn on real frames, and how much tissue other frames lose.

    python benchmarks/curate_redact.py [--development] [--quick] [--frames 200] [--sheet before-after.png]

It needs Debian's tesseract-ocr, fonts-dejavu-core, fonts-liberation2, fonts-freefont-ttf, fonts-noto-core and
fonts-wqy-microhei. The settings were chosen with --development, which shares no frame and no Latin font with the rest.
"""

import argparse
import io
import os
import re
import subprocess
import time
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from difflib import SequenceMatcher
from functools import cache
from pathlib import Path

import cv2
import numpy as np
from common import data
from PIL import Image, ImageDraw, ImageFont

import gitool
from gitool import Array

SETS = {
    "CVC-ClinicDB": "Original",
    "Kvasir-SEG": "images",
    "EDD2020": ".",
    "PolypGen-negatives": ".",
    "WCEBleedGen": "bleeding/Images",
}
DEVELOPMENT_FONTS = ("DejaVuSans.ttf", "DejaVuSerif-Bold.ttf", "FreeMono.ttf", "FreeSansOblique.ttf")
FONTS = (
    *("LiberationSans-Regular.ttf", "LiberationSerif-Regular.ttf", "LiberationMono-Bold.ttf"),
    *("NotoSans-Bold.ttf", "NotoSerif-Italic.ttf", "LiberationSansNarrow-Regular.ttf"),
)
SCRIPTS = {
    "Arabic": ("NotoSansArabic-Regular.ttf", "فاطمة عبد الرحمن"),
    "Chinese": ("wqy-microhei.ttc", "患者姓名王小明"),
    "Cyrillic": ("NotoSans-Regular.ttf", "Кузнецова Людмила"),
    "Devanagari": ("NotoSansDevanagari-Regular.ttf", "सुनीता शर्मा"),
    "Hebrew": ("NotoSansHebrew-Regular.ttf", "מרים אברמוביץ"),
    "Korean": ("wqy-microhei.ttc", "환자 김민준"),
    "Thai": ("NotoSansThai-Regular.ttf", "สมชาย ใจดี"),
}
COLOURS = ("white", "yellow", "lime", "cyan", "silver", "deepskyblue", "orange", "black")
SURNAMES = ("Okafor", "LINDQVIST", "Nakamura", "Smith", "FERNANDEZ", "Kowalski", "Haddad", "O'Brien", "Mueller")
FORENAMES = ("Amara", "John", "MARIA", "Wei", "Ingrid", "Yusuf", "Priya", "Thomas")
#: Tesseract has read a line if it gives this many of its letters or digits in a row.
RUN = 4


@dataclass(frozen=True)
class Line:
    text: str
    #: The pixels that its letters touch.
    ink: Array


@cache
def font_file(name: str) -> Path:
    return next(Path("/usr/share/fonts").rglob(name))


def real_frames(count: int, development: bool, seed: int) -> Iterator[tuple[str, Array]]:
    """As many from each set. Development takes the first third of each set's files, and measurement the rest."""
    rng = np.random.default_rng(seed)
    for name, folder in SETS.items():
        files = gitool.find_images(data(name) / folder)
        files = files[: len(files) // 3] if development else files[len(files) // 3 :]
        for index in rng.choice(len(files), count // len(SETS), replace=False):
            yield name, gitool.read_image(files[index])


def on_screen(rgb: Array) -> Array:
    """The picture as a 1080p processor shows it, with a margin at the left."""
    return np.pad(cv2.resize(rgb, (1350, 1080), interpolation=cv2.INTER_CUBIC), ((0, 0), (520, 50), (0, 0)))


def identifiers(rng: np.random.Generator) -> list[str]:
    date = f"{rng.integers(1, 29):02}/{rng.integers(1, 13):02}/{rng.integers(1930, 2025)}"
    return [f"{rng.choice(SURNAMES)} {rng.choice(FORENAMES)}", date, f"ID {rng.integers(10**6, 10**8)}"]


def draw(rgb: Array, texts: list[str], fonts: tuple[str, ...], rng: np.random.Generator) -> tuple[Array, list[Line]]:
    """Each text at a random place in its own band of the frame, and then the whole frame through JPEG."""
    picture, lines = Image.fromarray(rgb), []
    band = picture.height // len(texts)
    for row, text in enumerate(texts):
        size = max(10, round(picture.height * rng.uniform(0.015, 0.06)))
        font = ImageFont.truetype(font_file(str(rng.choice(fonts))), size)
        x = int(rng.integers(max(1, picture.width - int(font.getlength(text)))))
        y = row * band + int(rng.integers(band - 2 * size))
        ink = Image.new("L", picture.size)
        ImageDraw.Draw(ink).text((x, y), text, 255, font)
        picture.paste(str(rng.choice(COLOURS)), mask=ink)
        lines.append(Line(text, np.asarray(ink) > 64))
    picture.save(buffer := io.BytesIO(), "JPEG", quality=90)
    return np.asarray(Image.open(buffer)), lines


def is_read(rgb: Array, line: Line) -> bool:
    """Tesseract is shown just where the line was, enlarged, in grey and in each colour channel."""
    x, y, width, height = cv2.boundingRect(line.ink.view(np.uint8))
    crop = rgb[max(0, y - 4) : y + height + 4, max(0, x - 4) : x + width + 4]
    if not crop.any():  # plain black, so there is nothing to show it
        return False
    crop = cv2.resize(crop, None, fx=48 / height, fy=48 / height, interpolation=cv2.INTER_CUBIC)
    first, *rest = map(Image.fromarray, [cv2.cvtColor(crop, cv2.COLOR_RGB2GRAY), *cv2.split(crop)])
    first.save(buffer := io.BytesIO(), "TIFF", save_all=True, append_images=rest)
    command, variables = ["tesseract", "-", "-", "--psm", "7"], {**os.environ, "OMP_THREAD_LIMIT": "1"}
    read = subprocess.run(command, input=buffer.getvalue(), capture_output=True, check=True, env=variables).stdout
    wanted, found = (re.sub(r"[\W_]", "", text).casefold() for text in (line.text, read.decode()))
    return SequenceMatcher(None, wanted, found, autojunk=False).find_longest_match().size >= RUN


def is_covered(after: Array, line: Line) -> bool:
    return bool((after[line.ink] == 0).all(axis=1).mean() >= 0.98)


def drawn_text(redact: Callable[[Array], Array], count: int, development: bool, sheet: Path | None) -> None:
    rng, tally, pairs = np.random.default_rng(int(development)), Counter[str](), []
    for number, (_, rgb) in enumerate(real_frames(count, development, seed=1)):
        frame = on_screen(rgb) if number % 4 == 0 else rgb
        before, lines = draw(frame, identifiers(rng), DEVELOPMENT_FONTS if development else FONTS, rng)
        after = redact(before)
        for line in lines:
            tally["lines"] += 1
            tally["read before"] += is_read(before, line)
            tally["read after"] += is_read(after, line)
            tally["with 98% of their ink covered"] += is_covered(after, line)
        if number % max(1, count // 14) == 0:
            pairs.append(
                np.hstack([cv2.resize(side, (400, 300), interpolation=cv2.INTER_AREA) for side in (before, after)])
            )
    print(f"Names, dates and ids on {count} frames:", dict(tally), flush=True)
    if sheet:
        gitool.write_image(sheet, np.vstack([np.hstack(pair) for pair in zip(pairs[::2], pairs[1::2], strict=False)]))


def other_scripts(redact: Callable[[Array], Array], development: bool) -> None:
    rng = np.random.default_rng(2 + development)
    for script, (font, text) in SCRIPTS.items():
        drawn = (draw(rgb, [text], (font,), rng) for _, rgb in real_frames(10, development, seed=2))
        print(f"{script}: {sum(is_covered(redact(before), lines[0]) for before, lines in drawn)} of 10 lines covered")


def tissue_lost(redact: Callable[[Array], Array], count: int, development: bool) -> None:
    """Outside CVC-ClinicDB and WCEBleedGen, many frames have text of their own over the tissue. That counts too."""
    lost: dict[str, list[float]] = {name: [] for name in SETS}
    began = time.process_time()
    for name, rgb in real_frames(count, development, seed=3):
        tissue = gitool.find_field_of_view(rgb) & (rgb.max(axis=2) > 25)
        lost[name].append((redact(rgb) != rgb).any(axis=2)[tissue].mean())
    for name, shares in lost.items():
        over = sum(share >= 0.01 for share in shares)
        print(f"{name}: mean loss {np.mean(shares):.3%}, worst {max(shares):.2%}, {over} of {len(shares)} over 1%")
    print(f"{(time.process_time() - began) / count:.3f} s of CPU time for each frame")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--development", action="store_true")
    parser.add_argument("--quick", action="store_true", help="the one look that video frames get by default")
    parser.add_argument("--frames", type=int, default=200)
    parser.add_argument("--sheet", type=Path)
    arguments = parser.parse_args()
    transform = gitool.make_transform("redact", thorough=not arguments.quick)
    drawn_text(transform, arguments.frames, arguments.development, arguments.sheet)
    other_scripts(transform, arguments.development)
    tissue_lost(transform, arguments.frames, arguments.development)
