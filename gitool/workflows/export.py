"""`gitool export`: a bundle that predicts as its run does, and holds nothing of the training data."""

from __future__ import annotations

import re
from collections.abc import Sequence
from pathlib import Path
from typing import Literal

import numpy as np

from gitool.errors import GitoolError, InputError
from gitool.files import atomic_folder, keep_out, require_empty, unused, write_bytes, write_json, write_text
from gitool.inference.loading import find_run, load
from gitool.inference.migrations import PROTOTYPES
from gitool.inference.precision import Agreement, checked_int8, recorded, scored_in
from gitool.inference.run import FLAGS, GRAPH, WEIGHTS, Run
from gitool.workflows.pages.model_card import model_card


def export(
    run: Path | str | None = None, out: Path | str | None = None, precision: Literal["auto", "full", "int8"] = "auto"
) -> Run:
    """Write a bundle, which `load` and `--run` open as they do a run. It appears only once it has passed its checks.

    By default it predicts in the precision that the run's test scores were measured with.
    """
    source = Run.open(find_run(run))
    original = load(source.path, precision="full" if precision == "full" else "auto")
    if any(fit.info.engine != "onnx" for fit in source.folds or [source]):
        raise InputError(f"{source.path} runs in torch, because its model could not be exported. Share the run itself.")
    ending = "-int8" * (precision == "int8")
    folder = unused(Path("bundles", source.path.resolve().name + ending)) if out is None else Path(out)
    require_empty(folder)
    keep_out(folder, {path.parent for path, _ in recorded(source, "train", "val", "test")})
    with atomic_folder(folder) as draft:
        checks = []
        name = Run.open(source.path.resolve().parents[1]).info.name if _is_fold(source) else source.info.name
        bundle = _copy(source, draft, precision, name)
        for number, fit in enumerate(source.folds or [source]):
            copy = _copy(fit, draft / "folds" / str(number), precision, name) if source.folds else bundle
            if precision == "int8":
                checks.append(_shrink(fit, copy))
            if GRAPH not in fit.info.checksums and fit.has(WEIGHTS):
                _check_against_weights(fit)
        if precision != "int8":
            noise = np.random.default_rng(0).integers(
                0, 256, (2, original.image_size, original.image_size, 3), np.uint8
            )
            expected, got = original.run(noise), load(draft).run(noise)
            if not all(np.allclose(got[key], values, atol=1e-5) for key, values in expected.items()):
                raise GitoolError(f"The bundle does not give the answers of {source.path}, so it was not written.")
        metrics = source.metrics
        kept = {key: metrics[key] for key in ("headline", "primary", "higher_is_better", "synthetic", "leaky")}
        kept["cautions"] = _unnamed(metrics["cautions"])
        kept["test"] = {
            key: metrics["test"][key]
            for key in ("frames", "groups", "finding", *metrics["headline"])
            if key in metrics["test"]
        }
        kept["scored_in"] = metrics.get("scored_in") or scored_in(source)
        write_json(draft / "metrics.json", {**kept, "int8": checks})
        Run.open(draft).seal("metrics.json")
        write_text(draft / "README.md", model_card(bundle, kept))
    return Run.open(folder)


def _copy(run: Run, folder: Path, precision: str, name: str) -> Run:
    """Folds are numbered, because their names may be those of hospitals."""
    return run.copy_to(
        folder,
        GRAPH,
        FLAGS,
        PROTOTYPES,
        name=name,
        folds=[f"fold {number}" for number in range(len(run.info.folds))],
        cautions=_unnamed(run.info.cautions),
        data={"frames": run.info.data["frames"]},
        precision="int8" if precision == "int8" else run.info.precision,
        bfloat16=run.info.bfloat16 and precision == "auto",
    )


def _is_fold(run: Run) -> bool:
    folder = run.path.resolve().parent
    return folder.name == "folds" and (folder.parent / "run.json").exists()


def _unnamed(cautions: Sequence[str]) -> list[str]:
    return list(
        dict.fromkeys(re.sub(r"^With .* held out, ", "In one fold, ", text, flags=re.DOTALL) for text in cautions)
    )


def _check_against_weights(fit: Run) -> None:
    """A run of format 1 has no checksums, but its graph and its weights can vouch for each other."""
    from gitool.inference.graph import check_graph

    predictor = load(fit.path)
    noise = np.random.default_rng(0).integers(0, 256, (2, predictor.image_size, predictor.image_size, 3), np.uint8)
    try:
        check_graph(fit.file(GRAPH), predictor.networks()[0], np.stack([*map(predictor.preprocess.pixels, noise)]))
    except ValueError:
        raise InputError(f"{fit.path / GRAPH} and {WEIGHTS} disagree, so one is damaged. Copy them again.") from None


def _shrink(fit: Run, copy: Run) -> Agreement:
    graph, found = checked_int8(fit, load(fit.path, precision="full"))
    write_bytes(copy.path / GRAPH, graph)
    copy.seal(GRAPH)
    return found
