"""Choosing a run's folder, describing the run, and keeping its status true."""

from __future__ import annotations

import platform
import shutil
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from datetime import UTC, datetime
from importlib.metadata import PackageNotFoundError, version
from pathlib import Path

from gitool.contracts import Component, Options
from gitool.errors import InputError
from gitool.files import atomic, digest, locked, new_folder, require_empty, safe_name
from gitool.inference.run import RUNS, Preprocessing, Run, RunInfo, local_runs
from gitool.recipe import load_recipe, save_recipe
from gitool.registry import CORE, registry
from gitool.workflows.prepare import Prepared
from gitool.workflows.split_files import check_same_split, write_split

_LIBRARIES = ("torch", "timm", "numpy", "pillow", "opencv-python-headless", "onnxruntime", "openvino", "scikit-learn")


def now() -> str:
    return datetime.now(UTC).isoformat()


def components(value: object) -> Iterator[Component]:
    """Every component in a recipe or in some options, however deep."""
    if isinstance(value, Component):
        yield value
    if isinstance(value, Options | list | tuple):
        for item in dict(value).values() if isinstance(value, Options) else value:
            yield from components(item)


def plugins_of(value: object) -> dict[str, str]:
    owners = (registry().owner(type(component)) for component in components(value))
    return {owner.name: owner.version for owner in owners if owner and owner.name != CORE}


def packages(plugins: Mapping[str, str]) -> dict[str, str]:
    found = {"python": platform.python_version(), CORE: registry().plugins[CORE].version, **plugins}
    for name in _LIBRARIES:
        with suppress(PackageNotFoundError):
            found[name] = version(name)
    return found


@contextmanager
def claimed(data: Prepared, out: Path | None, resume: bool) -> Iterator[Run]:
    """The run to go on with, or a new one in a folder that holds nothing else. No other process can write to it."""
    earlier = _resumable(data, out) if resume else None
    folder = earlier.path if earlier else out or new_folder(RUNS / safe_name(data.recipe.name))
    folder.mkdir(parents=True, exist_ok=True)
    with locked(
        folder / ".lock", f"{folder} is being trained by another process. Wait for it, or choose another --out."
    ):
        check_out(folder, resume)  # again, because another process may have come and gone since the first look
        run = (_resumable(data, folder) if resume else None) or start(data, folder)
        if run.info.status == "finished":
            yield run
        else:
            check_same_split(run, data)
            with _status_kept(run):
                yield Run.open(folder)


def _resumable(data: Prepared, out: Path | None) -> Run | None:
    candidates = local_runs() if out is None else [Run.open(out)] if (out / "run.json").exists() else []
    # recipe.yaml is written last, so an unfinished run without one was stopped before it began.
    candidates = [run for run in candidates if run.info.status == "finished" or (run.path / "recipe.yaml").exists()]
    if matching := [run for run in candidates if not _differences(run, data)]:
        return max(reversed(matching), key=lambda run: run.info.status != "finished")
    if unfinished := [run for run in candidates if out or run.info.status != "finished"]:
        raise InputError(
            f"{unfinished[-1].path} cannot be resumed, because its {_differences(unfinished[-1], data)} differs. "
            f"Give {unfinished[-1].path / 'recipe.yaml'} as the recipe, or leave out --resume to start afresh."
        )
    return None


def check_out(out: Path, resume: bool) -> None:
    """Refuse, before any work, a folder that training would overwrite."""
    if not (out / "run.json").exists():
        require_empty(out)
    elif not resume:
        finished = Run.open(out).info.status == "finished"
        fix = "A finished run is never overwritten: choose" if finished else "Add --resume to go on with it, or choose"
        raise InputError(f"{out} already holds a run. {fix} another --out.")


def _differences(run: Run, data: Prepared) -> str:
    if run.info.data.get("fingerprint") != data.fingerprint:
        return "data"
    try:
        saved = load_recipe(run.path / "recipe.yaml").spec()
    except InputError:
        return "recipe"
    current = data.recipe.model_copy(update={"variants": {}, "grid": {}}).spec()
    saved["train"]["cache_gb"] = current["train"]["cache_gb"]  # it changes no result
    return ", ".join(key for key in current if key != "track" and saved[key] != current[key])


def start(data: Prepared, folder: Path, fold: int | None = None) -> Run:
    """Write what is known before training. `fold` is given for a fit under folds/."""
    recipe, plan, task = data.recipe, data.plan, data.task

    def bundle(file: Path) -> str:
        if not file.is_file():
            return str(file)
        name = f"assets/{digest(file)[:12]}{file.suffix}"
        with atomic(folder / name) as partial:
            shutil.copyfile(file, partial)
        return name

    transforms = [transform.spec(bundle) for transform in recipe.transforms]
    info = RunInfo(
        name=recipe.name if fold is None else f"{recipe.name}, {plan.partitions[fold].name}",
        started=now(),
        classes=task.classes,
        box_classes=task.box_classes,
        normal=task.normal,
        mask_classes=task.mask_classes,
        exclusive=task.exclusive,
        tasks=[task_type.spec() for task_type in data.predicted],
        masks=task.masks,
        outputs=sorted(data.model.outputs(task)),
        preprocessing=Preprocessing(image_size=task.image_size, channels=task.channels, transforms=transforms),
        model=data.model.pinned().spec(lambda file: file.name),
        folds=[partition.name for partition in plan.partitions] if plan.pooled and fold is None else [],
        requires=plugins_of([data.model, recipe.transforms, data.predicted]),
        plugins=plugins_of(recipe),
        packages=packages(plugins_of(recipe)),
        data={
            "fingerprint": data.fingerprint,
            "root": str(data.listing.root),
            "frames": len(data.listing.samples),
            "files": data.files,
        },
        synthetic=data.listing.synthetic,
        leaky=plan.leaky,
        cautions=data.cautions,
    )
    run = Run(folder, info).save()
    write_split(data, folder, fold)
    assets = (file.relative_to(folder).as_posix() for file in folder.glob("assets/*"))
    run = run.seal("split.csv", "digests.csv", "left_out.csv", *assets)
    save_recipe(folder / "recipe.yaml", recipe)
    return run


@contextmanager
def _status_kept(run: Run) -> Iterator[None]:
    """Record how a run ended if it did not finish."""
    run.save(status="running")
    try:
        yield
    except BaseException as error:
        stopped = isinstance(error, KeyboardInterrupt)
        with suppress(OSError):
            run.save(status="interrupted" if stopped else "failed")
        if stopped or isinstance(error, OSError):
            error.add_note(f"To go on with {run.path}, run the same command with --resume.")
        raise
