"""How many planted faults `gitool review` puts in the first tenth of its list, and how quick its page is.

GITOOL_DATA=DIR python benchmarks/curate_review.py [labels] [masks] [page]

`labels` needs cleanlab, which is given the same out-of-fold probabilities. `page` needs Playwright and Chromium.
"""

import shutil
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path
from unittest.mock import patch

import cv2
import numpy as np
from common import data, seconds
from gitool_curate.review import workflow
from gitool_curate.review.frames import Reviewed
from gitool_curate.review.labels import LabelDoubts, doubt_labels
from gitool_curate.review.page import write_page

import gitool
from gitool.files import read_csv

#: The method was chosen on seeds below 100, and on WCEBleedGen, EDD2020 and Kvasir-SEG.
SEEDS = range(100, 110)
FAULTY = 0.05


def found(ranked: Sequence[int], planted: gitool.Array) -> float:
    return float(np.isin(planted, ranked[: len(ranked) // 10]).mean())


def show(title: str, shares: dict[str, list[float]]) -> None:
    results = (f"{name} {np.mean(own):.1%} (lowest {min(own):.1%})" for name, own in shares.items())
    print(f"{title}: {', '.join(results)}", flush=True)


def reviewed(samples: Sequence[gitool.Sample], column: str, values: Sequence[object], folder: Path) -> list[int]:
    """The order of suspects.csv, for a table of these frames. The page is not written."""
    paths = [sample.path for sample in samples]
    gitool.write_csv(folder / "t.csv", ["path", column], zip(paths, values, strict=True))
    with patch.object(workflow, "write_page"):
        rows = read_csv(workflow.review(folder / "t.csv", gitool.unused(folder / "out"))["suspects"])
    numbers = {path: number for number, path in enumerate(paths)}
    return [numbers[Path(row["path"])] for row in rows]


def labels(name: str, classes: Sequence[str], folder: Path) -> None:
    from cleanlab.rank import get_label_quality_scores

    samples = [s for s in gitool.read_data(data(name)).listing.samples if not classes or s.label in classes]
    names, true = np.unique([str(sample.label) for sample in samples], return_inverse=True)
    shares: dict[str, list[float]] = {"gitool": [], "cleanlab": []}
    judged: list[LabelDoubts] = []

    def recording(*given: gitool.Array) -> LabelDoubts:
        judged.append(doubt_labels(*given))  # type: ignore[arg-type]
        return judged[-1]

    for seed in SEEDS:
        rng, given = np.random.default_rng(seed), true.copy()
        flipped = rng.choice(len(true), round(FAULTY * len(true)), replace=False)
        given[flipped] = (true[flipped] + rng.integers(1, len(names), len(flipped))) % len(names)
        with patch.object(workflow, "doubt_labels", recording):
            shares["gitool"].append(found(reviewed(samples, "label", names[given].tolist(), folder), flipped))
        listed = gitool.read_data(folder / "t.csv").listing.samples
        assert [sample.path for sample in listed] == [sample.path for sample in samples]
        quality = get_label_quality_scores(given, judged[-1].probabilities)
        shares["cleanlab"].append(found(np.argsort(quality).tolist(), flipped))
    show(f"{name} {' '.join(classes)}, {len(samples):,} labels", shares)


def masks(name: str, folder: Path) -> None:
    samples = [sample for sample in gitool.read_data(data(name)).listing.samples if sample.mask != "empty"]
    true = [gitool.true_mask(sample, gitool.image_size(sample.path)).astype(np.uint8) * 255 for sample in samples]
    files = [folder / f"masks/{number}.png" for number in range(len(samples))]
    for file, mask in zip(files, true, strict=True):
        gitool.write_image(file, mask)
    shares: dict[str, list[float]] = {"another frame's mask": [], "an empty mask": []}
    for fault, own in shares.items():
        for seed in SEEDS[:3]:
            rng, given = np.random.default_rng(seed), list(files)
            planted = rng.choice(len(true), round(FAULTY * len(true)), replace=False)
            for index in planted:
                other = true[(index + rng.integers(1, len(true))) % len(true)] * (fault != "an empty mask")
                given[index] = folder / f"masks/wrong-{index}.png"
                gitool.write_image(given[index], cv2.resize(other, true[index].shape[::-1], interpolation=0))
            own.append(found(reviewed(samples, "mask", given, folder), planted))
    show(f"{name}, {len(samples):,} masks", shares)


def page(folder: Path, count: int = 20_000) -> None:
    """WCEBleedGen's frames, repeated, in sets of 50 near-copies."""
    from playwright.sync_api import sync_playwright

    listing = gitool.read_data(data("WCEBleedGen")).listing
    samples = (listing.samples[number % len(listing.samples)] for number in range(count))
    frames = [Reviewed(s, listing.relative(s.path), (224, 224), "", "", n // 50, False) for n, s in enumerate(samples)]
    file = folder / "review.html"
    writing = seconds(lambda: write_page(file, "many", listing, frames, listing.classes, []))
    with sync_playwright() as driver:
        quiet = ["--disable-background-networking", "--disable-component-update", "--disable-sync", "--disable-gpu"]
        tab = driver.chromium.launch(executable_path=shutil.which("chromium"), args=quiet).new_page()
        opening = seconds(lambda: tab.goto(file.as_uri()))

        def press() -> None:
            tab.keyboard.press("1")
            tab.evaluate("new Promise(requestAnimationFrame)")

        presses = np.array([seconds(press) for _ in range(300)]) * 1000
    print(
        f"{count:,} frames: {file.stat().st_size / 1e6:.0f} MB, written in {writing:.0f} s, open in {opening:.1f} s. "
        f"From a key to the next picture: median {np.median(presses):.0f} ms, 95th centile "
        f"{np.percentile(presses, 95):.0f} ms"
    )


if __name__ == "__main__":
    parts = sys.argv[1:] or ["labels", "masks", "page"]
    with tempfile.TemporaryDirectory() as scratch:
        if "labels" in parts:
            labels("WCEBleedGen", (), Path(scratch))
            labels("EDD2020", ("polyp", "BE"), Path(scratch))
            labels("EDD2020", (), Path(scratch))
            labels("WCEBleedGen-Gastrolab", (), Path(scratch))
        for name in ("Kvasir-SEG", "WCEBleedGen", "CVC-ClinicDB") if "masks" in parts else ():
            masks(name, Path(scratch))
        if "page" in parts:
            page(Path(scratch))
