"""The time of `gitool audit` from an empty cache: how it grows with the frames, and against one ResNet-18 pass.

GITOOL_DATA=DIR python benchmarks/audit.py FOLDER [resnet] [FRAMES]...

FOLDER keeps the frames of scenes.py, at 12 KB each, and each size's cache, at 20 KB a frame.
"""

import os
import shutil
import sys
from pathlib import Path

import numpy as np
from common import measured, side_by_side
from scenes import is_hard_copy, make_frames, scene_of

from gitool.data.images import find_images, read_image
from gitool.files import stream_csv


def audit(root: Path, count: int, cached: int | None = None) -> float:
    """The whole command, in a new process: with an empty cache, or with that of an earlier size."""
    frames, out, cache = make_frames(root, count), root / "audit", root / f"cache-{cached or count}"
    for folder in (out,) if cached else (out, cache):
        shutil.rmtree(folder, ignore_errors=True)
    os.environ["GITOOL_CACHE"] = str(cache)
    took, peak = measured("audit", frames, "--out", out)
    print(f"{count:,} frames{f', {cached:,} cached' if cached else ''}: {took:.1f} s, {peak:.2f} GB. {accuracy(out)}")
    return took


def accuracy(out: Path) -> str:
    group = {int(Path(row["path"]).stem): row["group"] for row in stream_csv(out / "groups.csv")}
    found = {index: own == group[scene_of(index)] for index, own in group.items() if index != scene_of(index)}
    hard, near = ([same for index, same in found.items() if is_hard_copy(index) == kind] for kind in (True, False))
    scenes = np.unique([own for index, own in group.items() if index == scene_of(index)], return_counts=True)[1]
    return (
        f"Found {np.mean(near):.2%} of neighbours and {np.mean(hard):.1%} of {len(hard)} hard copies; "
        f"{scenes[scenes > 1].sum() / scenes.sum():.2%} of scenes share a group, at most {scenes.max()} to one."
    )


def against_resnet(root: Path, count: int) -> None:
    """The network's side is decoding and eager inference in batches of 32, without its imports."""
    import torch
    from torchvision.models import resnet18

    network, paths = resnet18().eval(), find_images(make_frames(root, count))

    @torch.inference_mode()
    def one_pass() -> None:
        for start in range(0, len(paths), 32):
            batch = np.stack([read_image(path) for path in paths[start : start + 32]])
            network(torch.from_numpy(batch).permute(0, 3, 1, 2).contiguous() / 255)

    side_by_side(f"Audit of {count:,} frames against ResNet-18", lambda: audit(root, count), one_pass, repeats=1)


if __name__ == "__main__":
    folder, parts = Path(sys.argv[1]).resolve(), sys.argv[2:] or ["resnet", "20000", "200000"]
    if "resnet" in parts:
        against_resnet(folder, 2000)
    if sizes := [int(part) for part in parts if part.isdigit()]:
        times = [audit(folder, size) for size in sizes]
        print(f"The last took {times[-1] / times[0]:.1f} times as long as the first.")
        audit(folder, sizes[0] + 100, cached=sizes[0])
