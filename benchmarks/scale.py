"""Training with a small cache, and `eval --data` against a large run, on the frames of scenes.py.

GITOOL_DATA=DIR python benchmarks/scale.py FOLDER [cache] [eval]

Give the FOLDER of audit.py, whose frames and survey are then used again. Caching every frame takes 10 GB more.
"""

import os
import shutil
import sys
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from common import measured, side_by_side
from scenes import make_frames

from gitool.cache import GB
from gitool.inference.preprocess import Preprocess
from gitool.recipe import load_recipe
from gitool.training.batches import FrameSet
from gitool.training.hardware import Hardware
from gitool.training.store import FrameStore
from gitool.training.trainer import Trainer
from gitool.workflows.prepare import list_samples

FRAMES, SIZE, TIMED = 200_000, 128, 6000


def small_cache(root: Path, scratch: Path) -> None:
    """The first steps of an epoch, whose frames are drawn from the whole set."""
    os.environ["GITOOL_CACHE"], hardware = str(scratch), Hardware("cpu")
    recipe = {"data": str(make_frames(root, FRAMES)), "train": {"image_size": SIZE, "epochs": 1}}
    found = list_samples(load_recipe(recipe))
    samples, tasks = found.listing.samples, found.handlers(found.learnt)
    names, rng = [sample.path.name for sample in samples], np.random.default_rng(0)
    small, whole = (FrameStore(samples, names, Preprocess((), SIZE), tasks, size * GB) for size in (1, 12))
    assert whole.is_whole

    for model in ("timm", "cnn"):
        own = list_samples(load_recipe({**recipe, "data": str(make_frames(root, 1000)), "model": model}))
        network = own.model.build(own.task)

        def fit(store: FrameStore, own=own, network=network) -> None:  # type: ignore[no-untyped-def]
            train = FrameSet(store, rng.choice(FRAMES, TIMED, False), hardware.device, None, own.recipe.augment)
            trainer = Trainer(
                network, train, FrameSet(store, np.arange(0), hardware.device), own.recipe.train, hardware, 0
            )
            trainer.fit(checkpoint := scratch / "checkpoint.safetensors", head_first=False)
            checkpoint.unlink()

        side_by_side(f"{model}, {TIMED:,} frames, 1 GB against all cached", partial(fit, small), partial(fit, whole), 2)


def outside_data(root: Path, scratch: Path) -> None:
    """The model is tiny, so that the search for copies is as large a share of the time as it can be."""
    os.environ["GITOOL_CACHE"] = str(root / f"cache-{FRAMES}")
    (recipe := root / "tiny.yaml").write_text(
        "model: {use: cnn, width: 8, depth: 3}\ntrain: {epochs: 1, image_size: 32, batch_size: 128}\n"
        "split: {val: 0.01, test: 0.01}\nreport: none"
    )
    times: dict[int, list[float]] = {1000: [], 100_000: []}
    for count in times:
        if not (run := root / f"run-{count}").exists():
            took, peak = measured("train", recipe, f"data={make_frames(root, count)}", "--out", run)
            print(f"Training on {count:,} frames: {took:.0f} s, {peak:.2f} GB", flush=True)
    for count in [*times] * 3:
        new = make_frames(scratch, 100, first=FRAMES + 100 * int(np.random.default_rng().integers(10**7)))
        times[count].append(
            measured("eval", root / f"run-{count}", "--data", new, "report=full", "--out", scratch / "eval")[0]
        )
        shutil.rmtree(scratch / "eval")
    few, many = map(min, times.values())
    print(
        f"eval --data, 100 frames: {few:.2f} s against 1,000 and {many:.2f} s against 100,000: {many / few:.2f} times"
    )


if __name__ == "__main__":
    folder, parts = Path(sys.argv[1]).resolve(), sys.argv[2:] or ["cache", "eval"]
    for name, part in (("cache", small_cache), ("eval", outside_data)):
        if name in parts:
            with TemporaryDirectory(dir=folder) as temporary:
                part(folder, Path(temporary))
