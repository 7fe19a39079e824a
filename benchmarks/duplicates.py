"""How well near-copies are grouped, whether probes raise false alarms, and what `field-of-view` keeps of lesions.

GITOOL_DATA=DIR python benchmarks/duplicates.py
"""

import os
import tempfile
from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np
from common import data, seconds
from PIL import Image

from gitool.auditing.duplicates import find_duplicates
from gitool.auditing.groups import group_keys
from gitool.auditing.shortcuts import is_shortcut, probe_shortcuts
from gitool.auditing.stratify import stratified_group_split
from gitool.auditing.survey import survey
from gitool.contracts import Array, Sample
from gitool.data.field_of_view import field_of_view, find_field_of_view
from gitool.data.images import find_images, read_image, resize
from gitool.data.masks import read_mask
from gitool.files import read_csv
from gitool.recipe import load_dataset

CHANGES = ("flip", "rotate", "crop", "shrink")


def changed(image: Array, changes: tuple[str, ...], rng: np.random.Generator) -> Array:
    """A copy: mirrored, turned by any angle, cropped to 60-90% of each side, or shrunk to 160 pixels."""
    height, width = image.shape[:2]
    if "flip" in changes:
        image = cv2.flip(image, int(rng.integers(2)))
    if "rotate" in changes:
        turn = cv2.getRotationMatrix2D((width / 2, height / 2), rng.uniform(0, 360), 1)
        image = cv2.warpAffine(image, turn, (width, height))
    if "crop" in changes:
        share = rng.uniform(0.6, 0.9)
        top, left = (rng.uniform(0, 1 - share, 2) * (height, width)).astype(int)
        image = image[top : top + int(share * height), left : left + int(share * width)]
    return resize(image, 160, 160) if "shrink" in changes else image


def tiles() -> None:
    truth = read_csv(data("LC25000-tiles.csv"))
    paths, tile = [data("LC25000") / row["path"] for row in truth], np.array([row["tile"] for row in truth])
    seen, labels = survey(paths), np.array([path.parent.name for path in paths])
    groups = find_duplicates(seen)
    keys = group_keys([Sample(path) for path in paths], groups, seen.digests)
    tests = [stratified_group_split(labels, groups, keys, [0.8, 0.2], seed) == 1 for seed in range(3000)]
    leaks = [np.isin(tile[test], tile[~test]).mean() for test in tests]
    mixed = sum(len(set(tile[groups == group])) > 1 for group in set(groups))
    print(f"LC25000: {len(set(groups))} groups for {len(set(tile))} tiles, and {mixed} groups hold several tiles")
    print(
        f"  test images with their tile in training, in 3,000 splits: mean {np.mean(leaks):.2%}, most {max(leaks):.2%}"
    )


def planted(name: str, folder: Path) -> None:
    paths, rng = [sample.path for sample in load_dataset(data(name)).build().samples], np.random.default_rng(1)
    kinds = [*((change,) for change in CHANGES), CHANGES]
    originals = rng.choice(len(paths), (len(kinds), 75), replace=False)
    copies = []
    for changes, chosen in zip(kinds, originals, strict=True):
        for index in chosen:
            copies.append(folder / f"{name}-{index}.jpg")
            Image.fromarray(changed(read_image(paths[index]), changes, rng)).save(copies[-1], quality=50)
    groups = find_duplicates(survey(paths + copies))
    found = (groups[len(paths) :].reshape(originals.shape) == groups[originals]).mean(axis=1)
    alone = np.bincount(find_duplicates(survey(paths)))
    print(f"{name}: {len(paths)} frames in {len(alone)} groups, the largest of {alone.max()}. Planted copies found:")
    print("  " + ", ".join(f"{kind} {share:.0%}" for kind, share in zip([*CHANGES, "all"], found, strict=True)))


def shuffled(name: str, times: int = 10) -> None:
    listing = load_dataset(data(name)).build()
    seen, alarms = survey([sample.path for sample in listing.samples]), []
    groups = find_duplicates(seen)
    keys = group_keys(listing.samples, groups, seen.digests)
    for seed in range(times):
        labels = np.random.default_rng(seed).permutation([str(sample.label) for sample in listing.samples])
        samples = [replace(sample, label=label) for sample, label in zip(listing.samples, labels, strict=True)]
        folds = stratified_group_split(labels, groups, keys, [0.2] * 5, seed)
        partitions = [(np.flatnonzero(folds != fold), np.flatnonzero(folds == fold)) for fold in range(5)]
        scores = probe_shortcuts(samples, seen, groups, partitions)
        alarms += [is_shortcut(score, len(listing.classes)) for score in scores.values()]
    print(f"{name}, labels shuffled {times} times: {sum(alarms)} of {len(alarms)} probes called a shortcut")


def kept(name: str) -> None:
    samples = [sample for sample in load_dataset(data(name)).build().samples if isinstance(sample.mask, Path)]
    for warp in (True, False):
        counts = []
        for sample in samples:
            if (mask := read_mask(str(sample.mask))).any():
                image, mapping = field_of_view(read_image(sample.path), warp=warp)
                counts.append(((mapping.inverse.warp(find_field_of_view(image)) & mask).sum(), mask.sum()))
        inside, whole = np.transpose(counts)
        print(
            f"{name}, warp={warp}: {inside.sum() / whole.sum():.1%} of mask pixels are kept; "
            f"{np.sum(inside < whole / 2)} of {len(whole)} masks lose over half"
        )


def speed() -> None:
    frame = read_image(find_images(data("Kvasir-SEG/images"))[0])
    small, large = resize(frame, 224, 224), np.pad(resize(frame, 1080, 1280), ((0, 0), (600, 40), (0, 0)))
    finding = min(seconds(lambda: find_field_of_view(small)) for _ in range(50))
    cropping = min(seconds(lambda: field_of_view(large)) for _ in range(50))
    print(f"find_field_of_view at 224 px: {finding * 1000:.1f} ms. field-of-view at 1080p: {cropping * 1000:.1f} ms")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        os.environ["GITOOL_CACHE"] = scratch
        tiles()
        for name in ("WCEBleedGen", "Kvasir-SEG", "EDD2020"):
            planted(name, Path(scratch))
        shuffled("WCEBleedGen")
    for name in ("WCEBleedGen", "Kvasir-SEG"):
        kept(name)
    speed()
