"""What a pretrained network sees in each frame, computed once for each file."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np

from gitool.auditing.records import Records
from gitool.contracts import Array, Task
from gitool.files import digest, digest_or_name
from gitool.inference.preprocess import Preprocess
from gitool.parallel import threaded
from gitool.progress import track

SIZE = 224


class Embedding(NamedTuple):
    """A network's features for one frame."""

    #: (D,): the frame as a whole.
    vector: Array
    #: (rows, columns, C): each cell of a grid over the whole frame, if that was asked for.
    cells: Array | None


def embed(
    paths: Sequence[Path], backbone: str, weights: Path | str | None = None, cells: bool = False
) -> Iterator[Embedding]:
    """Each whole frame's features from a timm backbone, with its published weights or those in `weights`.

    They are cached by the file's content, so a second pass is quick. A processor with bfloat16 computes them in that.
    """
    import torch

    from gitool.nn import timm_backbone
    from gitool.training.hardware import Hardware

    normalise, network = timm_backbone(backbone, Task((), SIZE, fresh=True), weights=weights)
    network.eval()
    preprocess = Preprocess((), SIZE)

    hardware = Hardware("cpu")

    @torch.inference_mode()
    def compute(picture: Array) -> tuple[Array, Array]:
        with hardware.autocast():
            features = network.forward_features(normalise(torch.tensor(picture).permute(2, 0, 1)[None] / 255)).float()
        grid = features[0].numpy()
        if grid.ndim == 2:  # a transformer's tokens
            tokens = grid[getattr(network, "num_prefix_tokens", 0) :]
            grid = tokens.reshape(round(len(tokens) ** 0.5), -1, tokens.shape[1])
        elif getattr(network, "output_fmt", "NCHW") != "NHWC":
            grid = grid.transpose(1, 2, 0)
        return network.forward_head(features, pre_logits=True)[0].numpy(), grid

    def record(path: Path) -> Array:
        return np.array(compute(preprocess(path))[: 1 + cells], layout)

    shapes = [part.shape for part in compute(np.zeros((SIZE, SIZE, 3), np.uint8))]
    layout = np.dtype([("vector", "f4", shapes[0]), ("cells", "f2", shapes[1])][: 1 + cells])
    records = Records("embeddings", layout)
    settings = f"{backbone} {digest_or_name(weights and Path(weights))} {SIZE} {hardware.mixed}"

    def embedding(path: Path) -> Embedding:
        torch.set_num_threads(1)  # a frame on each core is quicker than each frame on all of them
        (found,) = records.get(f"{digest(path)} {settings}", partial(record, path))
        return Embedding(found["vector"], found["cells"] if cells else None)

    threads = torch.get_num_threads()
    try:
        yield from track(threaded(embedding, paths), "Computing features", len(paths))
    finally:
        torch.set_num_threads(threads)
