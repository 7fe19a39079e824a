"""`gitool import`: a run from a model that was trained elsewhere."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, Literal

import numpy as np

from gitool.contracts import Imported, ImportRequest, Model, TaskContext, TaskType
from gitool.data.names import name_key
from gitool.errors import InputError
from gitool.files import atomic_folder, require_empty, safe_name, unused, write_bytes, write_json
from gitool.inference.loading import load
from gitool.inference.preprocess import Preprocess
from gitool.inference.run import GRAPH, IMPORTED, RUNS, WEIGHTS, Preprocessing, Run, RunInfo
from gitool.progress import log
from gitool.recipe import validate
from gitool.registry import registry
from gitool.tasks.outside_outputs import trial_pictures
from gitool.tasks.selection import usual_tasks
from gitool.workflows.run_folder import now, packages, plugins_of

TASKS = ("classification", "multi-label", "ordinal")
SIZES = range(16, 2049)

Numbers = Sequence[float] | float | str


def import_model(
    model: Path | str,
    *,
    classes: Sequence[str] | str = (),
    mean: Numbers = (),
    std: Numbers = (),
    size: int | None = None,
    weights: Path | str | None = None,
    outputs: Literal["logits", "probabilities"] | None = None,
    task: str = "classification",
    bgr: bool = False,
    out: Path | str | None = None,
) -> Run:
    """Make a run from an ONNX file, from a timm name and its `weights`, or from a file that a plugin reads."""
    request = make_request(str(model), classes, mean, std, size, outputs, task)
    request = replace(request, weights=None if weights is None else Path(weights), bgr=bgr)
    name = (request.weights or Path(model)).stem
    folder = unused(RUNS / safe_name(name)) if out is None else Path(out)
    require_empty(folder)
    importers = (cls.imports(request) for _, cls in registry().components(Model))
    if (found := next(filter(None, importers), None)) is None:
        raise InputError(_unknown(request.source))
    for note in found.notes:
        log.info(note)
    with atomic_folder(folder) as draft:
        _write(draft, found, name, (request.weights or Path(model)).name, task_types(found, task))
        load(draft).predict(trial_pictures(found.task.image_size)[2:3])
    return Run.open(folder)


def make_request(
    source: str, classes: Sequence[str] | str, mean: Numbers, std: Numbers, size: int | None, outputs: Any, task: str
) -> ImportRequest:
    """The user's words, checked."""
    names = tuple(name.strip() for name in (classes.split(",") if isinstance(classes, str) and classes else classes))
    if not all(names) or len(set(map(name_key, names))) < len(names):
        raise InputError("--classes has a blank name, or one name twice. Write it as in normal,polyp.")
    means, deviations = _numbers("mean", mean), _numbers("std", std)
    if bool(means) != bool(deviations) or 0 in deviations:
        raise InputError("Give --mean and --std together, with --std above 0.")
    if size is not None and size not in SIZES:
        raise InputError(f"--size must be from {SIZES[0]} to {SIZES[-1]}.")
    if outputs not in (None, "logits", "probabilities"):
        raise InputError(f"--outputs takes logits or probabilities, not '{outputs}'.")
    if task not in TASKS:
        raise InputError(f"--task takes {', '.join(TASKS)}, not '{task}'. Masks and boxes need none.")
    return ImportRequest(source, None, names, means, deviations, size, outputs, task != "multi-label")


def _numbers(name: str, given: Numbers) -> tuple[float, ...]:
    try:
        values = np.ravel(np.array(given.split(",") if isinstance(given, str) and given else given or [], float))
    except ValueError:
        values = np.array([np.nan])
    if isinstance(given, int | float):
        values = np.array([given], float)
    if len(values) not in (0, 1, 3) or not ((values >= 0) & (values <= 1)).all():
        raise InputError(f"--{name} takes one number or R,G,B, each from 0 to 1. Divide 8-bit values by 255.")
    return tuple(values.tolist())


def _unknown(source: str) -> str:
    if not Path(source).is_file():
        return f"{source} is neither a file nor a timm model. Give an .onnx file, or a timm name and --weights FILE."
    return (
        f"{source} is not an ONNX file, and no installed plugin reads it. If it holds a timm model's weights, name "
        f"the model: gitool import resnet50 --weights {source}{registry().absences()}"
    )


def task_types(found: Imported, task: str) -> list[TaskType]:
    spec = {"use": task, "order": found.task.classes} if task == "ordinal" else task
    usual = usual_tasks(found.model.outputs(found.task))
    return [validate(TaskType, spec) if own.output == "classes" else own for own in usual]


def _write(folder: Path, found: Imported, name: str, file: str, tasks: Sequence[TaskType]) -> None:
    task, model, graph = found.task, found.model, found.graph
    if found.network is not None:
        from gitool.inference.graph import export_graph
        from gitool.inference.tensors import save_tensors, weights_of

        pixels = Preprocess([*found.transforms, *model.transforms()]).pixels
        keys = [own.build(TaskContext(task, model)).key for own in tasks]
        pictures = np.stack([pixels(picture) for picture in trial_pictures(task.image_size)[2:5]])
        graph = graph or export_graph(found.network, keys, pictures)
        folder.mkdir()
        save_tensors(folder / WEIGHTS, weights_of(found.network))
    if graph:
        write_bytes(folder / GRAPH, graph)
    scores: dict[str, Any] = {"test": {}, "headline": [], "primary": None, "higher_is_better": {}}
    write_json(folder / "metrics.json", {**scores, "synthetic": False, "leaky": False, "cautions": [IMPORTED]})
    transforms = [transform.spec() for transform in found.transforms]
    plugins = plugins_of([model, found.transforms])
    info = RunInfo(
        status="finished",
        name=name,
        started=now(),
        finished=now(),
        imported=file,
        classes=task.classes,
        box_classes=task.box_classes,
        masks=task.masks,
        mask_classes=task.mask_classes,
        exclusive=task.exclusive,
        outputs=sorted(model.outputs(task)),
        tasks=[own.spec() for own in tasks],
        preprocessing=Preprocessing(image_size=task.image_size, channels=task.channels, transforms=transforms),
        model=model.spec(lambda path: path.name),
        engine="onnx" if graph else "torch",
        requires=plugins,
        plugins=plugins,
        packages=packages(plugins),
        data={"frames": 0},
        synthetic=False,
        leaky=False,
        cautions=[IMPORTED],
    )
    Run(folder, info).seal(WEIGHTS, GRAPH, "metrics.json")
