"""Eight-bit graphs."""

from __future__ import annotations

import logging
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from math import prod
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import onnx


def eight_bit(graph: Path, pictures: Iterable[Any], clip: bool = False) -> bytes:
    """The graph with its matrix products or its convolutions in 8 bits, whichever hold more of its weights.

    A convolution's range is the widest seen on the uint8 (S, S, C) `pictures`. With `clip` it is their mean range,
    which is finer, but cuts off the rare strong answers that a finding gives.
    """
    model = onnx.load(graph)
    in_convolutions, in_matrices = count_weights(model)
    if in_matrices > in_convolutions:
        return _quantise_matrices(graph)
    return _quantise_convolutions(graph, pictures, _last_nodes(model), clip)


def _last_nodes(model: onnx.ModelProto) -> list[str]:
    """Those that no layer with weights follows. They give scores and coordinates, for which 8 bits are too few."""
    wanted, last = set[str](), []
    for node in reversed(model.graph.node):
        is_last = wanted.isdisjoint(node.output)
        if is_last:
            last.append(node.name)
        if not is_last or node.op_type in ("Conv", "Gemm", "MatMul"):
            wanted.update(node.input)
    return last


def count_weights(model: onnx.ModelProto) -> tuple[int, int]:
    """Those of its convolutions, and those of its matrix products."""
    sizes = {tensor.name: prod(tensor.dims) for tensor in model.graph.initializer}

    def count(kind: str) -> int:
        return sum(sizes.get(node.input[1], 0) for node in model.graph.node if node.op_type == kind)

    return count("Conv"), count("MatMul")


def _quantise_convolutions(graph: Path, pictures: Iterable[Any], keep: Sequence[str], clip: bool) -> bytes:
    """The graph with 8-bit convolutions. The nodes named in `keep` stay in full precision."""
    from onnxruntime import quantization

    class Reader(quantization.CalibrationDataReader):
        feed = ({"frame": picture[None]} for picture in pictures)

        def get_next(self) -> Any:
            return next(self.feed, None)

    with _quiet_scratch() as scratch:
        prepared, result = scratch / "prepared.onnx", scratch / "int8.onnx"
        quantization.quant_pre_process(graph, prepared, skip_symbolic_shape=True)
        quantization.quantize_static(
            prepared,
            result,
            Reader(),
            op_types_to_quantize=["Conv", "Add", "Relu", "Clip", "MaxPool", "GlobalAveragePool"],
            nodes_to_exclude=list(keep),
            per_channel=True,
            activation_type=quantization.QuantType.QUInt8,
            weight_type=quantization.QuantType.QInt8,
            extra_options={"CalibMovingAverage": clip},
        )
        return result.read_bytes()


def _quantise_matrices(graph: Path) -> bytes:
    """The graph with 8-bit matrix products, for a transformer. Their ranges are found anew in each call."""
    from onnxruntime import quantization

    with _quiet_scratch() as scratch:
        quantization.quantize_dynamic(graph, scratch / "int8.onnx", op_types_to_quantize=["MatMul"], per_channel=True)
        return (scratch / "int8.onnx").read_bytes()


@contextmanager
def _quiet_scratch() -> Iterator[Path]:
    logging.disable(logging.WARNING)  # the quantiser gives advice through the root logger
    try:
        with TemporaryDirectory() as scratch:
            yield Path(scratch)
    finally:
        logging.disable(logging.NOTSET)
