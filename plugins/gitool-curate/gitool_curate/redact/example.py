"""A model with the detector's input and output, for checks that may not download the real one."""

from pathlib import Path

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper


def write_green_detector(path: Path) -> Path:
    """Write a model that takes bright green pixels for text, and nothing else."""
    weights = numpy_helper.from_array(np.array([-4, 8, -4], np.float32).reshape(1, 3, 1, 1), "weights")
    bias = numpy_helper.from_array(np.array([-4], np.float32), "bias")
    nodes = [
        helper.make_node("Conv", ["x", "weights", "bias"], ["greenness"]),
        helper.make_node("MaxPool", ["greenness"], ["joined"], kernel_shape=[1, 15], pads=[0, 7, 0, 7]),
        helper.make_node("Sigmoid", ["joined"], ["scores"]),
    ]
    frames = helper.make_tensor_value_info("x", TensorProto.FLOAT, [1, 3, "height", "width"])
    scores = helper.make_tensor_value_info("scores", TensorProto.FLOAT, [1, 1, "height", "width"])
    graph = helper.make_graph(nodes, "green", [frames], [scores], [weights, bias])
    onnx.save(helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8), path)
    return path
