"""The graph that explainers call hundreds of times for one frame. It is made from a run's own graph, without torch."""

from __future__ import annotations

import hashlib
from pathlib import Path
from tempfile import TemporaryDirectory

import cv2
import numpy as np
import onnx
from onnx import helper, numpy_helper

from gitool.cache import cached_file
from gitool.contracts import Array
from gitool.explaining.regions import CAM, hide
from gitool.inference.quantise import count_weights, eight_bit

#: A smaller network is quick enough as it is.
FEWEST_WEIGHTS = 2_000_000
#: A map of each class is of no use where there are more classes than a few dozen calls can tell apart.
MOST_CLASSES = 32


def quick_graph(graph: bytes, pictures: Array) -> bytes | None:
    """The graph with class activation maps and in 8 bits, as far as either suits it, or None if neither does.

    The ranges of its 8-bit convolutions are those seen on the uint8 (B, S, S, C) `pictures`.
    """
    model = onnx.load_from_string(graph)
    has_maps = _add_activation_maps(model)
    in_convolutions, in_matrices = count_weights(model)
    is_transformer = in_matrices > max(in_convolutions, FEWEST_WEIGHTS)
    if not is_transformer and (in_convolutions < FEWEST_WEIGHTS or any(map(_spoils_int8, model.graph.node))):
        return model.SerializeToString() if has_maps else None

    def make() -> bytes:
        with TemporaryDirectory() as scratch:
            onnx.save(model, path := Path(scratch, "full.onnx"))
            return eight_bit(path, pictures, clip=True)

    key = f"2 {hashlib.sha256(graph).hexdigest()} {hashlib.sha256(pictures.tobytes()).hexdigest()}"
    return cached_file("graphs", key, lambda file: file.write(make())).read_bytes()[:-4]  # less the checksum


def _spoils_int8(node: onnx.NodeProto) -> bool:
    """Depthwise convolutions and SiLU gain little from 8 bits and lose much, and some graphs have 8 bits already."""
    is_grouped = any(attribute.name == "group" and attribute.i > 1 for attribute in node.attribute)
    return is_grouped or node.op_type in ("Sigmoid", "QuantizeLinear")


def _add_activation_maps(model: onnx.ModelProto) -> bool:
    """Where an output is a linear head on pooled features, apply that head at each position too (Zhou et al., 2016)."""
    graph = model.graph
    makers = {name: node for node in graph.node for name in node.output}
    weights = {tensor.name: tensor for tensor in graph.initializer}
    for head in (makers.get(output.name) for output in graph.output):
        if head is None or head.op_type != "Gemm" or head.input[1] not in weights:
            continue
        pool = makers.get(head.input[0])
        while pool is not None and pool.op_type in ("Flatten", "Identity", "Reshape"):
            pool = makers.get(pool.input[0])
        matrix = numpy_helper.to_array(weights[head.input[1]])
        if not any(attribute.name == "transB" and attribute.i for attribute in head.attribute):
            matrix = matrix.T
        if pool is not None and pool.op_type == "GlobalAveragePool" and len(matrix) <= MOST_CLASSES:
            graph.initializer.append(numpy_helper.from_array(matrix[..., None, None], f"{CAM}.weight"))
            graph.node.append(helper.make_node("Conv", [pool.input[0], f"{CAM}.weight"], [CAM], name=CAM))
            graph.output.append(helper.make_tensor_value_info(CAM, weights[head.input[1]].data_type, [None] * 4))
            return True
    return False


def calibration_frames(side: int, count: int = 16) -> Array:
    """Drawn frames of overlapping discs, half of them partly hidden. No map then depends on which frame came first."""
    rng, frames = np.random.default_rng(0), []
    for number in range(count):
        frame, tint = np.zeros((side, side, 3), np.uint8), rng.uniform((120, 40, 30), (240, 170, 150))
        for radius in side / np.geomspace(1, 60, 150):
            colour = (tint * rng.uniform(0.1, 1.5) + rng.normal(0, 20, 3)).clip(0, 255)
            cv2.circle(frame, rng.integers(0, side, 2).tolist(), round(radius), colour.tolist(), -1)
        shown = (rng.random((8, 8)) < 0.5).astype(np.uint8) | number % 2
        smooth = cv2.GaussianBlur(frame, (0, 0), rng.uniform(0.5, 2.5))
        frames.append(hide(smooth, cv2.resize(shown, (side, side), interpolation=cv2.INTER_NEAREST)))
    return np.stack(frames)
