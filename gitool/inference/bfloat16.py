"""An ONNX graph in bfloat16, through OpenVINO. A processor with instructions for that runs it about twice as fast."""

from __future__ import annotations

import hashlib
import sys
import threading
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

from gitool.cache import cached_file
from gitool.contracts import Array
from gitool.inference.engines import GraphEngine
from gitool.parallel import cores

#: Importing this part of OpenVINO reports the import to its makers. The rest does without it.
_CONVERTER = "openvino.tools.ovc"


@cache
def import_openvino() -> Any:
    """OpenVINO with no converter, and so no telemetry."""
    blocked = _CONVERTER not in sys.modules
    sys.modules.setdefault(_CONVERTER, None)  # type: ignore[arg-type]
    try:
        import openvino
    finally:
        if blocked:
            del sys.modules[_CONVERTER]
    return openvino


@cache
def _core() -> Any:
    return import_openvino().Core()


def has_bfloat16() -> bool:
    """Whether this machine can."""
    with suppress(ImportError):
        return "BF16" in _core().get_property("CPU", "OPTIMIZATION_CAPABILITIES")
    return False


class Bfloat16Engine(GraphEngine):
    def __init__(self, graph: Path | bytes, digest: str | None = None) -> None:
        """Compiling a large graph takes seconds, so the result is cached under `digest`, the graph's SHA-256."""
        super().__init__(graph)
        openvino, core = import_openvino(), _core()
        settings = {
            "INFERENCE_PRECISION_HINT": "bf16",
            "NUM_STREAMS": cores(),
            "INFERENCE_NUM_THREADS": cores(),
            "ENABLE_CPU_PINNING": False,
        }

        def compiled() -> Any:
            return core.compile_model(core.read_model(self.content()), "CPU", settings)

        machine = [core.get_property("CPU", name) for name in ("FULL_DEVICE_NAME", "OPTIMIZATION_CAPABILITIES")]
        key = f"{digest or hashlib.sha256(self.content()).hexdigest()} {openvino.__version__} {machine}"
        try:
            path = cached_file("graphs", key, lambda file: file.write(compiled().export_model().getvalue()))
        except OSError:  # predicting needs no cache that can be written to
            self._model = compiled()
        else:
            self._stored = openvino.Tensor(np.memmap(path, mode="c")[:-4], shared_memory=True)  # the model reads it
            self._model = core.import_model(self._stored, "CPU", settings)
        self.names = [output.any_name for output in self._model.outputs]
        self._own = threading.local()

    def __call__(self, pictures: Array) -> dict[str, Array]:
        if not hasattr(self._own, "request"):
            self._own.request = self._model.create_infer_request()
        return dict(zip(self.names, self._own.request.infer([pictures]).values(), strict=True))
