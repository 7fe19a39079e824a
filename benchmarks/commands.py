"""Every command and task, through the command line and through Python, on a small and a large input.

python benchmarks/commands.py [WORD]...

Words choose the rows whose names hold them. Frames are the phantom's, and models are small, so that gitool's own work
shows. Each interface has a cache of its own, and Python's imports are not counted. Each cell is one run.
"""

import os
import sys
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

from common import measured, seconds
from gitool_save.chart import LitChart
from gitool_save.fitting import ideal_rgb

import gitool
from gitool.data.video import write_video
from gitool.files import write_csv

SIZES = (100, 2000)
TRAIN = "train: {epochs: 1, image_size: 64}\nexplain: []\n"
TASKS = {
    "classification": "model: cnn",
    "multi-label": "model: cnn\ntask: multi-label",
    "ordinal": "model: cnn\ntask: {use: ordinal, order: [normal, lesion]}",
    "segmentation": "model: {use: unet, encoder: test_resnet, pretrained: false}\ntask: segmentation",
    "detection": "model: {use: yolo-detect, backbone: null}",
}

#: A name, the command's arguments, and the same as a function, if there is one.
Row = tuple[str, str, Callable[[], object] | None]


def make_inputs(count: int) -> None:
    for name, frames, seed in (("own", count, 0), ("other", count, 1)):
        options = {"use": "phantom", "frames": frames, "size": 224, "seed": seed, "path": Path(name).absolute()}
        samples = gitool.Dataset.model_validate(options).build().samples
    write_csv(Path("events.csv"), ["path", "start", "end", "label"], [["video.mp4", 1, 2, "lesion"]])
    write_csv(Path("chart.csv"), ["R", "G", "B"], ideal_rgb(LitChart.under()).round().tolist())
    Path("videos").mkdir()
    with write_video(Path("videos/video.mp4")) as write:
        for sample in samples:
            write(gitool.read_image(sample.path), None)
    for task, lines in TASKS.items():
        Path(f"{task}.yaml").write_text(f"data: own/frames.csv\n{TRAIN}{lines}")


def rows(to: str, count: int) -> Iterator[Row]:
    """Everything is written under `to`."""

    def row(name: str, words: str, function: Callable[..., object] | None, *given: object, **options: object) -> Row:
        out = f"{to}/{name.replace(' ', '-')}" + {"init": ".yaml", "predict": ".csv"}.get(words.split()[0], "")
        return name, f"{words} --out {out}", function and partial(function, *given, out=out, **options)

    own, other, images, run = "own/frames.csv", "other/frames.csv", "other/images", f"{to}/train-classification"
    yield row("init", f"init {own}", gitool.init, own)
    yield row("audit", f"audit {own}", gitool.audit, own)
    for task in TASKS:
        trained = f"{to}/train-{task}"
        yield row(f"train {task}", f"train {task}.yaml", gitool.train, f"{task}.yaml")
        yield row(f"eval {task}", f"eval {trained}", gitool.evaluate, trained)
        yield row(f"predict {task}", f"predict {images} --run {trained}", gitool.predict, [images], runs=[trained])
    words = f"eval {run} --data {other} --patients different"
    yield row("eval outside", words, gitool.evaluate, run, data=other, patients="different")
    table = f"{to}/eval-outside/predictions.csv"
    yield row("eval predictions", f"eval --predictions {table}", gitool.evaluate, predictions=table)
    words = f"eval {run} --data videos --events events.csv"
    yield row("eval events", words, gitool.evaluate, run, data="videos", events="events.csv")
    yield row("predict video", f"predict videos --run {run}", gitool.predict, ["videos"], runs=[run])
    some = [str(path) for path in gitool.find_images(Path(images))[: count // 100]]
    yield row("explain", f"explain {' '.join(some)} --run {run}", gitool.explain, some, run=run)
    words = f"recalibrate {run} --data {other} --patients different"
    yield row("recalibrate", words, gitool.recalibrate, run, data=other, patients="different")
    pair = [run, f"{to}/train-ordinal"]
    yield row("compare", f"compare {' '.join(pair)} --metric roc_auc", gitool.compare, pair, metric="roc_auc")
    yield row("export", f"export {run}", gitool.export, run)
    yield row("transform", f"transform {images} --use field-of-view", gitool.transform, images, "field-of-view")
    yield "runs", f"runs {to}", partial(gitool.runs, to)
    yield row("frames", "frames videos --no-redact", None)
    yield row("annotate", f"annotate {images} --run {to}/train-segmentation --to cvat", None)
    yield row("review", f"review {own}", None)
    yield row("redact", "redact videos", None)
    graph = f"{run}/model.onnx"
    yield row("import", f"import {graph} --classes a,b", gitool.import_model, graph, classes="a,b")
    yield row("save calibrate", "save calibrate chart.csv", None)
    yield row("save spectra", f"save spectra {some[0]}", None)
    yield "save score", f"save score {images} own/images", None
    yield row("plugins new", "plugins new trial", None)
    yield "plugins check", "plugins check gitool-lbp", None


def main(words: list[str]) -> None:
    cells: dict[str, dict[str, float]] = {}
    for count in (SIZES[0], *SIZES):  # the first pass does Python's imports
        with TemporaryDirectory() as scratch:
            os.chdir(scratch)
            make_inputs(count)
            for to in ("cli", "python") if cells else ("python",):
                os.environ["GITOOL_CACHE"] = f"{scratch}/cache-{to}"
                Path(to).mkdir()
                for name, arguments, function in rows(to, count):
                    if not words or any(word in name for word in words):
                        own = cells.setdefault(name, {})
                        if to == "cli":
                            own[f"{to} {count}"] = measured(*arguments.split())[0]
                        elif function:
                            own[f"{to} {count}"] = seconds(function)
    columns = [f"{to} {count}" for to in ("cli", "python") for count in SIZES]
    print(f"| Seconds | {' | '.join(columns)} |")
    for name, own in cells.items():
        print(f"| {name} | {' | '.join(f'{own[column]:.1f}' if column in own else '' for column in columns)} |")


if __name__ == "__main__":
    main(sys.argv[1:])
