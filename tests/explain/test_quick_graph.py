import numpy as np
import torch

import gitool
from gitool.explaining.regions import CAM
from gitool.inference.engines import OnnxEngine
from gitool.inference.graph import export_graph
from gitool.inference.quick_graph import calibration_frames


def test_the_quick_graph_is_in_8_bits_and_its_maps_average_to_the_logits():
    torch.manual_seed(0)
    model = gitool.Model.model_validate({"use": "timm", "name": "resnet10t", "pretrained": False})
    network, frames = model.build(gitool.Task(("a", "b", "c"), 64)).eval(), calibration_frames(64)
    full = OnnxEngine(export_graph(network, ["logits"], frames[:2]))
    quick = full.quick(frames)
    assert len(quick.graph) < len(full.graph) / 3
    with torch.no_grad():
        expected = network(torch.tensor(frames[:1]).permute(0, 3, 1, 2) / 255)["logits"][0].numpy()
    found = quick(frames[:1])[CAM][0].mean(axis=(1, 2)) + network.head.bias.detach().numpy()
    assert np.abs(found - expected).max() < 0.1 * np.abs(expected).max()
