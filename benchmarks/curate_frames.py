"""`gitool frames`: what it keeps of a colonoscopy, its time beside decoding alone, and the stills that it would drop.

    python benchmarks/curate_frames.py

It needs what curate_redact.py needs. The 1080p video is the colonoscopy enlarged, with names drawn on it.
"""

import time
from collections import Counter
from collections.abc import Callable
from itertools import pairwise
from pathlib import Path
from tempfile import TemporaryDirectory

import av
import cv2
import numpy as np
from common import data
from curate_redact import SETS, Line, font_file, is_read, on_screen
from flags import CLEAR, RED_OUT
from gitool_curate.frames.extract import extract_frames
from gitool_curate.frames.quality import Judge
from PIL import Image, ImageDraw, ImageFont

import gitool

#: Text, left, top, size in pixels and colour. The first two lie in the margin, and the rest over the tissue.
OVERLAY = [
    ("LINDQVIST Ingrid", 40, 80, 32, "white"),
    ("ID 48291736", 40, 140, 12, "silver"),
    ("Dr Yusuf Haddad", 900, 860, 28, "lime"),
    ("17/03/1958", 1100, 300, 14, "white"),
]


def report_choice(out: Path) -> None:
    times = [float(row["seconds"]) for row in gitool.read_table(out / "frames.csv")]
    red = sum(start <= seconds <= end for seconds in times for start, end in RED_OUT)
    stretches = ([start, *(seconds for seconds in times if start < seconds < end), end] for start, end in CLEAR)
    gap = max(second - first for marks in stretches for first, second in pairwise(marks))
    others = sorted(second - first for first, second in pairwise(times))[-2]
    print(f"{len(times)} frames, {red} from the red-out. Longest gap: {gap:.2f} s in the clear stretches,", end=" ")
    print(f"and {others:.2f} s anywhere but across the red-out.", flush=True)


def write_1080p(source: gitool.Source, path: Path) -> list[Line]:
    layer, lines = Image.new("RGBA", (1920, 1080)), []
    for text, left, top, size, colour in OVERLAY:
        own = Image.new("RGBA", layer.size)
        ImageDraw.Draw(own).text((left, top), text, colour, ImageFont.truetype(font_file("NotoSans-Bold.ttf"), size))
        layer.alpha_composite(own)
        lines.append(Line(text, np.asarray(own)[..., 3] > 64))
    with gitool.write_video(path, source.clip()) as write:
        for _, seconds, rgb in source.frames():
            frame = Image.fromarray(on_screen(rgb))
            frame.paste(layer, mask=layer)
            write(np.asarray(frame), seconds)
    return lines


def cpu_seconds(work: Callable[[], object]) -> float:
    began = time.process_time()
    work()
    return time.process_time() - began


def decode_without_colour(path: Path) -> int:
    with av.open(str(path)) as container:
        return sum(1 for _ in container.decode(video=0))


def report_speed(path: Path, out: Path) -> None:
    (source,) = gitool.survey_inputs([path]).sources
    decoding = cpu_seconds(lambda: sum(1 for _ in source.frames()))
    ours = cpu_seconds(lambda: extract_frames([path], out))
    bare = cpu_seconds(lambda: decode_without_colour(path))
    print(f"1080p, CPU time: {ours:.1f} s against {decoding:.1f} s to decode to RGB ({ours / decoding:.2f} times),")
    print(f"and against {bare:.1f} s to decode with no conversion ({ours / bare:.2f} times).", flush=True)


def report_text(out: Path, lines: list[Line]) -> None:
    frames = gitool.find_images(out)
    read = sum(is_read(rgb, line) for rgb in map(gitool.read_image, frames) for line in lines)
    print(f"{out.name}: Tesseract reads {read} of {len(frames) * len(lines)} lines.", flush=True)


def report_stills() -> None:
    """Published frames were chosen by people, so few of them should be called unusable."""
    for name, folder in SETS.items():
        files = gitool.find_images(data(name) / folder)
        faults = Counter(str(Judge(()).fault(gitool.read_image(file), None) or "usable") for file in files)
        print(f"{name}/{folder}, {len(files)} frames:", dict(faults), flush=True)


if __name__ == "__main__":
    cv2.setNumThreads(1)
    (video,) = gitool.survey_inputs([data("colonoscopy.mp4")]).sources
    with TemporaryDirectory() as temporary:
        work = Path(temporary)
        print(extract_frames([video.path], work / "small").videos[0].dropped)
        report_choice(work / "small")
        drawn = write_1080p(video, work / "1080p.mp4")
        report_speed(work / "1080p.mp4", work / "redacted")
        report_choice(work / "redacted")
        report_text(work / "redacted", drawn)
        extract_frames([work / "1080p.mp4"], work / "unredacted", redact=False)
        report_text(work / "unredacted", drawn)
    report_stills()
