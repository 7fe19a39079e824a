"""Ways to run a network on uint8 (B, S, S, C) pictures."""

from __future__ import annotations

import os
from collections.abc import Callable, Sequence
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Protocol

import cv2

from gitool.contracts import Array
from gitool.errors import InputError
from gitool.parallel import cores
from gitool.progress import log

if TYPE_CHECKING:
    from gitool.contracts.network import Network

_AVX512_VNNI = 23  # in OpenCV's list of CPU features


class Engine(Protocol):
    #: How many pictures one call should get, and how many calls may run at once.
    batch_size: int
    workers: int

    def __call__(self, pictures: Array) -> dict[str, Array]: ...


class GraphEngine:
    """Runs an ONNX graph, one picture on each core.

    That beats sharing a picture among cores, and no answer depends on its batch.
    """

    batch_size = 1

    def __init__(self, graph: Path | bytes) -> None:
        self.graph, self.workers = graph, cores()

    def __call__(self, pictures: Array) -> dict[str, Array]:
        raise NotImplementedError

    def content(self) -> bytes:
        return self.graph.read_bytes() if isinstance(self.graph, Path) else self.graph

    def quick(self, pictures: Array) -> GraphEngine:
        """An engine for `quick_graph`, or this one if there is no such graph."""
        from gitool.inference.quick_graph import quick_graph

        try:
            if (graph := quick_graph(self.content(), pictures)) is None:
                return self
            engine = OnnxEngine(graph) if b"QuantizeLinear" in graph else type(self)(graph)
            engine(pictures[:1])
        except Exception as error:  # an imported graph may hold anything, and the cache may be full
            log.debug("Explaining with the run's own graph, as no quicker one could be made: %s", error)
            return self
        return engine


class OnnxEngine(GraphEngine):
    def __init__(self, graph: Path | bytes) -> None:
        super().__init__(graph)
        os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
        import onnxruntime

        onnxruntime.disable_telemetry_events()
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = options.inter_op_num_threads = 1
        options.log_severity_level = 4
        if not cv2.checkHardwareSupport(_AVX512_VNNI):  # without it, the quickest int8 kernels can overflow
            options.add_session_config_entry("session.x64quantprecision", "1")
        try:
            self._session = onnxruntime.InferenceSession(graph, options, providers=["CPUExecutionProvider"])
        except Exception as error:
            if isinstance(graph, bytes):
                raise
            raise InputError(f"{graph}: missing or damaged. Copy it again from where it was made.") from error
        self.names = [output.name for output in self._session.get_outputs()]

    def __call__(self, pictures: Array) -> dict[str, Array]:
        return dict(zip(self.names, self._session.run(None, {"frame": pictures}), strict=True))


class TorchEngine:
    batch_size = 16
    workers = 1

    def __init__(self, network: Callable[[], Network], keys: Sequence[str], device: str = "cpu") -> None:
        """It gives those of the network's outputs that `keys` names, and any features."""
        self._load, self._keys, self._device = network, [*keys, "features"], device

    @cached_property
    def _network(self) -> Network:
        from copy import deepcopy

        from gitool.inference.tensors import choose_device

        return self._load() if self._device == "cpu" else deepcopy(self._load()).to(choose_device(self._device))

    def __call__(self, pictures: Array) -> dict[str, Array]:
        import torch

        from gitool.inference.tensors import to_tensor

        with torch.no_grad():
            outputs = self._network(to_tensor(pictures, next(self._network.parameters()).device))
        return {key: outputs[key].float().cpu().numpy() for key in self._keys if key in outputs}
