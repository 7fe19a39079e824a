"""gitool's YOLOv8n against Ultralytics' own trainer and `yolo predict`.

    python benchmarks/yolo.py FOLDER [train] [video]

`train` fits the recipe for --epochs with each of two seeds, gives Ultralytics the same time on the same split, and puts
all through gitool's evaluator. Ultralytics starts from random weights, as it must where its own cannot be downloaded.
It writes into its data, so it gets a copy under FOLDER. `video` then times both commands.
"""

import argparse
import json
import os
import shutil
import subprocess
import sys
import time
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from common import data, side_by_side

import gitool
from gitool.files import read_csv
from gitool.recipe import load_dataset

RECIPE = Path(__file__).parents[1] / "recipes/yolo.yaml"


def train_ours(folder: Path, epochs: int, seed: int) -> gitool.Run:
    wall, cpu = time.perf_counter(), time.process_time()
    changes = (
        f"data.path={data('WCEBleedGen')}",
        f"train.epochs={epochs}",
        f"seed={seed}",
        "split.seed=0",
        "report=none",
    )
    run = gitool.train(RECIPE, *changes, out=folder / f"ours-{seed}", resume=True)
    print(f"ours: {epochs} epochs in {run.info.training['seconds']:.0f} s; {spent(wall, cpu)}")
    return run


def spent(wall: float, cpu: float) -> str:
    return f"{time.perf_counter() - wall:.0f} s and {time.process_time() - cpu:.0f} CPU s from start to finish"


def split(run: Path, part: str) -> tuple[list[gitool.Sample], gitool.Array]:
    listing = load_dataset(data("WCEBleedGen")).build()
    samples = {listing.relative(sample.path): sample for sample in listing.samples}
    rows = [row for row in read_csv(run / "split.csv") if row["split"] == part]
    return [samples[row["path"]] for row in rows], np.unique([row["group"] for row in rows], return_inverse=True)[1]


def train_theirs(folder: Path, ours: gitool.Run, seed: int) -> None:
    import torch
    from ultralytics import YOLO
    from ultralytics.utils import USER_CONFIG_DIR

    (USER_CONFIG_DIR / "Arial.ttf").touch()  # or it fetches the font, even offline and with no plots
    copy = folder / "data"
    for part in ("train", "val"):
        for kind in ("images", "labels"):
            (copy / kind / part).mkdir(parents=True, exist_ok=True)
        for number, sample in enumerate(split(ours.path, part)[0]):
            shutil.copyfile(sample.path, copy / "images" / part / f"{number}{sample.path.suffix}")
            size = np.array(gitool.read_image(sample.path).shape[1::-1])
            corners = [np.reshape(box[:4], (2, 2)).clip(0, size) / size for box in sample.boxes or ()]
            lines = [" ".join(map(str, [0, *(low + high) / 2, *high - low])) for low, high in corners]
            (copy / "labels" / part / f"{number}.txt").write_text("\n".join(lines))
    layout = {"path": str(copy), "train": "images/train", "val": "images/val", "names": ["bleeding"]}
    (copy / "data.yaml").write_text(json.dumps(layout))

    wall, cpu, threads = time.perf_counter(), time.process_time(), torch.get_num_threads()
    model, limit = YOLO("yolov8n.yaml"), ours.info.training["seconds"]
    model.add_callback("on_train_start", lambda _: torch.set_num_threads(threads))  # it would leave a core idle
    options = {"imgsz": ours.info.preprocessing.image_size, "cache": "ram", "plots": False, "device": "cpu"}
    model.train(data=copy / "data.yaml", time=limit / 3600, project=folder, name=f"theirs-{seed}", seed=seed, **options)
    last = read_csv(folder / f"theirs-{seed}/results.csv")[-1]
    print(f"theirs: {last['epoch']} epochs in {float(last['time']):.0f} s; {spent(wall, cpu)}")


def score(folder: Path, ours: gitool.Run, seed: int) -> None:
    """Theirs is imported, so that both are scored in one way."""
    samples, groups = split(ours.path, "test")
    theirs = gitool.import_model(folder / f"theirs-{seed}/weights/best.pt", out=folder / f"imported-{seed}")
    for name, model in (
        ("ours", gitool.load(ours.path)),
        ("theirs", gitool.load(theirs.path, "model.suppression=hard")),
    ):
        found = model.predict([sample.path for sample in samples])
        metrics = (
            gitool.Evaluator.model_validate("detection").build()(gitool.Evidence(samples, found, groups, [])).metrics
        )
        print(f"Seed {seed}, {name}: mAP50 {metrics['map50']}, mAP50-95 {metrics['map50_95']}", flush=True)


def train(folder: Path, epochs: int) -> None:
    for seed in (0, 1):
        ours = train_ours(folder, epochs, seed)
        train_theirs(folder, ours, seed)
        score(folder, ours, seed)


def video(folder: Path, repeats: int) -> None:
    import torch
    from ultralytics.nn.tasks import ClassificationModel

    # A classifier's speed does not depend on what it has learnt.
    phantom = ["data={use: phantom, frames: 48}", "model=yolo-classify", "train.epochs=1", "explain=[]"]
    gitool.train(RECIPE, *phantom, out=folder / "classifier", resume=True)
    untrained = {"model": ClassificationModel("yolov8n-cls.yaml", nc=2), "train_args": {"task": "classify"}}
    torch.save(untrained, folder / "classifier.pt")
    clip = data("colonoscopy.mp4")
    for task, run, weights in [
        ("classify", "classifier", "classifier.pt"),
        ("detect", "imported-0", "theirs-0/weights/best.pt"),
    ]:
        cpu: dict[str, list[float]] = {"gitool": [], "yolo": []}

        def command(program: str, *arguments: Any, cpu: dict[str, list[float]] = cpu) -> None:
            before = sum(os.times()[2:4])
            line = [str(Path(sys.executable).with_name(program)), *map(str, arguments)]
            subprocess.run(line, check=True, capture_output=True, cwd=folder, env=ENVIRONMENT)
            cpu[program].append(sum(os.times()[2:4]) - before)

        ours = partial(command, "gitool", "predict", clip, "--run", run, "--no-findings")
        theirs = partial(
            command, "yolo", task, "predict", f"model={weights}", f"source={clip}", "imgsz=224", "save=False"
        )
        side_by_side(f"yolo-{task}", ours, theirs, repeats)
        print(f"  {min(cpu['gitool']):.1f} CPU s against {min(cpu['yolo']):.1f}", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=lambda text: Path(text).resolve())
    parser.add_argument("steps", nargs="*")
    parser.add_argument("--epochs", type=int, default=5)
    parser.add_argument("--repeats", type=int, default=3)
    asked = parser.parse_args()
    settings = asked.folder / "settings"
    os.environ.update(YOLO_OFFLINE="1", YOLO_AUTOINSTALL="0", YOLO_VERBOSE="0", YOLO_CONFIG_DIR=str(settings))
    ENVIRONMENT = dict(os.environ)  # importing ultralytics limits the threads of later commands
    steps = {
        "train": partial(train, asked.folder, asked.epochs),
        "video": partial(video, asked.folder, asked.repeats),
    }
    for step in asked.steps or steps:
        steps[step]()
