"""gitool's shap and lime against the stock libraries.

    python benchmarks/explain.py FOLDER [--frames 30] [--timed 3]

It fits a head on MobileNetV2, ResNet-18 and DINOv2 for each of three sets, into FOLDER, and explains the finding in
frames that the head has not learnt from. Faithfulness is insertion minus deletion, under three fills: grey, which no
method uses; a blur like stock shap's; and gitool's own. The stock libraries call the same weights. For the first
frames, which are timed, they do so in eager torch, as their users would. For the rest they use ONNX Runtime, which
gives the same maps sooner. lime runs on the timed frames alone. Results are kept, so it goes on where it stopped.
"""

import argparse
import json
from collections.abc import Callable
from pathlib import Path
from time import process_time

import numpy as np
import shap
import torch
from common import data
from lime import lime_image

import gitool
from gitool import Array, Mapping
from gitool.explaining.faithfulness.measures import Curves, grey
from gitool.explaining.regions import Probe, blank, blurred
from gitool.inference.predictor import TrainedModel

FILLS = {"grey": grey, "blur": blurred, "own": blank}
MODELS = {
    "MobileNetV2": ("mobilenetv2_100.ra_in1k", 224),
    "ResNet-18": ("resnet18.a1_in1k", 224),
    "DINOv2": ("vit_small_patch14_dinov2.lvd142m", 112),
}


def cases() -> dict[str, tuple[list[tuple[Path, str]], list[Path], str | None]]:
    """For each set: labelled frames to fit on, other frames to explain, and the target, or None for the prediction."""
    rng = np.random.default_rng(17)

    def shuffled(folder: str) -> list[Path]:
        paths = gitool.find_images(data(folder))
        return [paths[index] for index in rng.permutation(len(paths))]

    def labelled(paths: list[Path], label: str) -> list[tuple[Path, str]]:
        return [(path, label) for path in paths[:120]]

    bleeding = labelled(shuffled("WCEBleedGen/bleeding/Images"), "bleeding")
    bleeding += labelled(shuffled("WCEBleedGen/non-bleeding/images"), "normal")
    edd, kvasir = shuffled("EDD2020"), shuffled("Kvasir-SEG/images")
    polyps = labelled(kvasir[100:], "polyp") + labelled(shuffled("PolypGen-negatives"), "normal")
    return {
        "Gastrolab": (bleeding, shuffled("WCEBleedGen-Gastrolab/bleeding/Images"), "bleeding"),
        "EDD2020": ([(path, path.parent.name) for path in edd[100:]], edd[:100], None),
        "Kvasir-SEG": (polyps, kvasir[:100], "polyp"),
    }


def fit(folder: Path, frames: list[tuple[Path, str]], model: str) -> TrainedModel:
    if not (folder / "metrics.json").exists():
        (name, size), table = MODELS[model], folder.with_suffix(".csv")
        gitool.write_csv(table, ["path", "label"], frames)
        recipe = {"data": str(table), "model": {"name": name}, "train": {"mode": "probe", "image_size": size}}
        gitool.train({**recipe, "split": {"test": 0.05}, "report": "none"}, out=folder, resume=True)
    return gitool.load(folder)


def eager(predictor: TrainedModel, column: int) -> Callable[[Array], Array]:
    """The class's calibrated probability, as (B, 1)."""
    network, temperature = predictor.networks()[0], predictor.members[0].calibration["temperature"]

    @torch.inference_mode()
    def predict(frames: Array) -> Array:
        logits = network(predictor.tensor(np.asarray(frames, np.uint8)))["logits"]
        return (logits / temperature).softmax(1)[:, [column]].numpy()

    return predict


def stock_shap(predict: Callable[[Array], Array], frame: Array, calls: int = 500) -> Array:
    explainer = shap.PartitionExplainer(predict, shap.maskers.Image("blur(128,128)", frame.shape))
    return explainer(frame[None], max_evals=calls, batch_size=10, silent=True).values[0].sum(axis=(2, 3))


def stock_lime(predict: Callable[[Array], Array], frame: Array, calls: int = 1000) -> Array:
    explainer = lime_image.LimeImageExplainer(random_state=0)
    found = explainer.explain_instance(frame, predict, labels=[0], top_labels=None, num_samples=calls, random_seed=0)
    return np.array([weight for _, weight in sorted(found.local_exp[0])])[found.segments]


def measure(predictor: TrainedModel, path: Path, target: str | None, timed: bool) -> dict[str, list[float]]:
    """Each method's CPU seconds, and then its insertion minus deletion under each fill."""
    rgb = gitool.read_image(path)
    frame, mapping = predictor.frame(rgb)
    target = target or predictor.predict([rgb]).predicted[0]
    probe, column = Probe(predictor, frame, target), predictor.classes.index(target)
    predict = eager(predictor, column) if timed else lambda frames: probe.score(frames.astype(np.uint8))[:, None]
    methods = {
        "shap": lambda: mapping.warp(predictor.explain(rgb, "shap", target).values),
        "stock shap": lambda: stock_shap(predict, frame),
    }
    if timed:
        stock_shap(predict, frame, 8), predictor.quick  # compiling is left out of the times, on both sides
        methods["lime"] = lambda: mapping.warp(predictor.explain(rgb, "lime", target).values)
        methods["stock lime"] = lambda: stock_lime(predict, frame)
    curves, found = [Curves(probe, Mapping.resize(frame.shape, frame.shape), fill) for fill in FILLS.values()], {}
    for name, method in methods.items():
        start = process_time()
        values = method()
        found[name] = [process_time() - start, *(float(np.subtract(*curve.areas(values))) for curve in curves)]
    return found


def mean_of(values: Array) -> gitool.Estimate:
    def statistic(weights: Array) -> dict[str, Array]:
        return {"mean": gitool.weighted_mean(weights, values)}

    unbounded = {"mean": gitool.Metric(bounds=(-np.inf, np.inf))}
    return gitool.bootstrap(statistic, np.arange(len(values)), metrics=unbounded)["mean"]


def report(title: str, rows: list[dict[str, list[float]]]) -> None:
    timed = [row for row in rows if "lime" in row]
    for name, among in (("shap", rows), ("lime", timed)):
        ours, stock = (np.array([row[key] for row in among]) for key in (name, f"stock {name}"))
        mine, other = (np.mean([row[key][0] for row in timed]) for key in (name, f"stock {name}"))
        print(f"{title}, {name}, {len(among)} frames: {mine:.2f} s against {other:.2f} s, {other / mine:.1f} times")
        for column, fill in enumerate(FILLS, 1):
            means = f"{ours[:, column].mean():.3f} against {stock[:, column].mean():.3f}"
            print(f"  {fill} fill: {means}, difference {mean_of(ours[:, column] - stock[:, column])}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--frames", type=int, default=30, help="for each set and model")
    parser.add_argument("--timed", type=int, default=3, help="of those")
    asked = parser.parse_args()
    lime_image.tqdm = iter  # it has no other way to keep quiet
    for model in MODELS:
        rows = []
        for name, (training, paths, target) in cases().items():
            predictor = fit(asked.folder / f"{name}-{model}", training, model)
            for index, path in enumerate(paths[: asked.frames]):
                kept = asked.folder / "results" / f"{name}-{model}-{index}.json"
                if not kept.exists():
                    gitool.write_json(kept, measure(predictor, path, target, index < asked.timed))
                rows.append(json.loads(kept.read_text()))
        report(model, rows)


if __name__ == "__main__":
    main()
