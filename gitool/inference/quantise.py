"""Eight-bit graphs, and the test that they must pass."""

from __future__ import annotations

import logging
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np

from gitool.contracts import Predictions

#: In every class, at least this share of frames must keep its prediction, and probabilities may move this much.
AGREEMENT = 0.95
DRIFT = 0.05


def quantise(graph: Path, pictures: Iterable[Any], keep: Sequence[str] = ()) -> bytes:
    """The graph with 8-bit convolutions, whose ranges are those seen on uint8 (S, S, C) `pictures`.

    The nodes named in `keep` stay in full precision.
    """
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
            extra_options={"CalibMovingAverage": True},
        )
        return result.read_bytes()


def quantise_matrices(graph: Path) -> bytes:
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


def agreement(full: Predictions, small: Predictions, labels: Sequence[str | None]) -> dict[str, dict[str, Any]]:
    """For each true class: its frames, the share that keeps its prediction, their mean drift, and the verdict."""
    assert full.probabilities is not None and small.probabilities is not None
    same, drift = (
        np.asarray(full.choices == small.choices),
        np.abs(full.probabilities - small.probabilities).max(axis=1),
    )
    found = {}
    for name in full.classes:
        own = np.array([label == name for label in labels])
        share, moved = (float(values[own].mean()) if own.any() else None for values in (same, drift))
        passed = share is not None and moved is not None and share >= AGREEMENT and moved <= DRIFT
        found[name] = {"frames": int(own.sum()), "agreement": share, "drift": moved, "passed": passed}
    return found
