"""Opening a finished run as a predictor."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Any

from safetensors import SafetensorError
from safetensors.numpy import load_file

from gitool.contracts import FixedTransform, Model, Task, TaskContext, TaskType
from gitool.contracts.options import Text, as_saved
from gitool.errors import InputError
from gitool.inference.bfloat16 import Bfloat16Engine, has_bfloat16
from gitool.inference.engines import Engine, OnnxEngine, TorchEngine
from gitool.inference.flags import Flagger
from gitool.inference.flags.format1 import FeatureFlags
from gitool.inference.migrations import PROTOTYPES
from gitool.inference.precision import PRECISIONS, checked_engine
from gitool.inference.predictor import Flag, Member, TrainedModel
from gitool.inference.preprocess import Preprocess
from gitool.inference.run import FLAGS, GRAPH, WEIGHTS, Run, local_runs
from gitool.progress import log
from gitool.recipe import merge, parse_overrides, validate
from gitool.registry import registry
from gitool.tasks.selection import usual_tasks

if TYPE_CHECKING:
    from gitool.contracts.network import Network


def find_run(path: Path | str | None = None) -> Path:
    """`path`, or else the newest finished run under ./runs."""
    if path is not None:
        return Path(path)
    finished = [run for run in local_runs() if run.info.status == "finished"]
    if not finished:
        raise InputError(
            "There is no finished run under ./runs, and gitool brings no model of its own. Name a run, or get one:\n"
            "  gitool init FRAMES, then gitool train recipe.yaml  # train on your own frames\n"
            "  gitool import model.onnx --classes normal,polyp    # use a model that was trained elsewhere"
        )
    log.info(f"Using the newest run, {finished[-1].path}.")
    return finished[-1].path


def load(path: Path | str | None = None, *overrides: str, device: str = "cpu", precision: str = "auto") -> TrainedModel:
    """Open a run or a bundle, by default the newest. Overrides change what a model does after its network.

    `precision` is "full", "bfloat16" or "int8", or by default that of the run's test scores if this machine has it.
    """
    run = Run.open(find_run(path)).finished()
    return predictor_for(run, model_of(run, overrides), device, precision)


def predictor_for(run: Run, model: Model, device: str = "cpu", precision: str = "auto") -> TrainedModel:
    _check_precision(run, device, precision)
    info, source = run.info, str(run.path / "run.json")
    for name in info.checksums:
        if name.startswith("assets/"):
            run.file(name)
    specs = _relative_to(info.preprocessing.transforms, run.path.absolute())
    transforms = [as_saved(validate(FixedTransform, spec, source)) for spec in specs]
    preprocess = Preprocess([*transforms, *model.transforms()], info.preprocessing.image_size)
    task, task_types = info.task(), tasks_of(run)
    keys = [task_type.build(TaskContext(task, model)).key for task_type in task_types]
    members = []
    for fit in run.folds or [run]:
        as_scored = fit.info.bfloat16 and precision in ("auto", "bfloat16") and device == "cpu" and has_bfloat16()
        member = _member(fit, model, task, keys, device, as_scored)
        if not as_scored and precision not in ("auto", fit.info.precision):
            full = TrainedModel(model, task, task_types, preprocess, [member])
            member = replace(member, engine=checked_engine(fit, full, precision))
        members.append(member)
    return TrainedModel(model, task, task_types, preprocess, members, _flag(run))


def _check_precision(run: Run, device: str, precision: str) -> None:
    if precision not in PRECISIONS:
        raise InputError(f"'{precision}' is not a precision. Give one of {', '.join(PRECISIONS)}.")
    if run.info.precision == "int8" and precision not in ("auto", "int8"):
        raise InputError(f"{run.path} holds only an int8 graph. Use the run that it came from.")
    if precision not in ("auto", "full") and (device != "cpu" or run.info.engine != "onnx"):
        raise InputError(f"{precision} is for ONNX graphs on a CPU, and here {run.path} runs in torch. Leave it out.")


def tasks_of(run: Run) -> list[TaskType]:
    """The run's tasks, the leading one first."""
    named = [validate(TaskType, spec, str(run.path / "run.json")) for spec in run.info.tasks]
    return named or usual_tasks(run.info.outputs)


def _flag(run: Run) -> Flag | None:
    fits = run.folds or [run]
    calibrations = [fit.info.calibration.model_dump() for fit in fits]
    try:
        if run.has(FLAGS):
            flagger = Flagger.from_arrays(load_file(run.file(FLAGS)))
            return lambda rgb, frame, outputs: flagger.flags(rgb)
        if "dark_below" not in calibrations[0]:
            return None
        known = all(own["familiar_within"] for own in calibrations)
        return FeatureFlags(calibrations, [load_file(fit.file(PROTOTYPES))["prototypes"] for fit in fits if known])
    except (SafetensorError, ValueError):
        raise InputError(f"{run.path}: {FLAGS} or {PROTOTYPES} is damaged. Copy it again.") from None


def require_plugins(run: Run, plugins: Mapping[str, str]) -> None:
    for name, version in plugins.items():
        if why := registry().missing(name):
            raise InputError(f"{run.path} was made with {name} {version}, which {why}. Install it to use this run.")


def model_of(run: Run, overrides: Sequence[str] = ()) -> Model:
    require_plugins(run, run.info.requires)
    saved = _relative_to(run.info.model, run.path.absolute())
    trained = as_saved(validate(Model, saved, str(run.path / "run.json")))
    changes = parse_overrides(overrides)
    if not changes:
        return trained
    if (
        set(changes) != {"model"}
        or not isinstance(changes["model"], dict)
        or set(changes["model"]) - trained.after_training
    ):
        free = ", ".join(f"model.{name}" for name in sorted(trained.after_training)) or "none of this model's options"
        raise InputError(f"Cannot apply {' '.join(overrides)} to a trained model. What can still change: {free}.")
    return as_saved(validate(Model, merge(saved, changes["model"]), "model"))


def _relative_to(spec: Any, folder: Path) -> Any:
    if isinstance(spec, dict):
        return {key: _relative_to(value, folder) for key, value in spec.items()}
    if isinstance(spec, list):
        return [_relative_to(value, folder) for value in spec]
    return Text.of(spec, folder) if isinstance(spec, str) else spec


def _member(run: Run, model: Model, task: Task, keys: Sequence[str], device: str, bfloat16: bool) -> Member:
    run = Run(run.path.absolute(), run.info)  # the weights are read later, perhaps from another working folder

    @cache
    def network() -> Network:
        from gitool.inference.tensors import load_tensors

        if run.info.imported and not run.has(WEIGHTS):
            raise InputError(f"{run.path} is an ONNX model, with no gradients and no GPU. Use shap, lime or occlusion.")
        if not run.has(WEIGHTS):
            raise InputError(
                f"{run.path} has no {WEIGHTS}, which gradients and GPUs need. Use the run that it came from."
            )
        built = model.build(task)
        built.load_state_dict(load_tensors(run.file(WEIGHTS))[0])
        return built.eval()

    if bfloat16:
        engine: Engine = Bfloat16Engine(run.file(GRAPH), run.info.checksums.get(GRAPH))
    elif run.info.engine == "onnx" and device == "cpu":
        engine = OnnxEngine(run.file(GRAPH))
    else:
        engine = TorchEngine(network, keys, device)
    return Member(engine, network, run.info.calibration.model_dump())
