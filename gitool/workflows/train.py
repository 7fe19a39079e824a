"""`gitool train`: from a recipe to a finished run."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple, cast

import numpy as np
from safetensors.numpy import save

from gitool.auditing.groups import group_names
from gitool.auditing.shortcuts import probe_shortcuts, shortcut_blocks
from gitool.cache import GB
from gitool.contracts import (
    Array,
    Block,
    Caution,
    Estimate,
    Evidence,
    Geometry,
    Predictions,
    Section,
    Table,
    TaskHandler,
)
from gitool.data.correction_tables import write_corrections
from gitool.files import keep_out, write_bytes, write_json
from gitool.inference.flags import Flagger
from gitool.inference.loading import predictor_for
from gitool.inference.predictor import TrainedModel
from gitool.inference.preprocess import Preprocess
from gitool.inference.run import FLAGS, GRAPH, RUNS, TEST_FRAMES, WEIGHTS, Run
from gitool.parallel import rank
from gitool.progress import log
from gitool.recipe import Recipe, load_recipe
from gitool.tasks.answers import pool
from gitool.tasks.saved import save_evidence
from gitool.training.store import FrameStore
from gitool.training.tracking import Epoch, tracked
from gitool.workflows import run_folder, scoring
from gitool.workflows.pages import methods, results
from gitool.workflows.pages.examples import explanation_section
from gitool.workflows.prepare import Prepared, data_folders, list_samples, prepare
from gitool.workflows.run_frames import CORRECTIONS

if TYPE_CHECKING:
    from gitool.auditing.splits import Partition
    from gitool.training.fitting import Fitted
    from gitool.training.hardware import Hardware


def train(
    recipe: Path | str | Mapping[str, Any] | Recipe,
    *overrides: str,
    out: Path | str | None = None,
    resume: bool = False,
) -> Run:
    """Train a recipe file or dictionary, with overrides such as `"train.epochs=5"`, into `out` or under ./runs."""
    folder = None if out is None else Path(out)
    given = recipe if isinstance(recipe, Recipe) else load_recipe(recipe, overrides)
    if folder and not rank():
        run_folder.check_out(folder, resume)
    found = list_samples(given)
    keep_out(folder or RUNS, data_folders(found.recipe.data, found.listing))

    from gitool.training.dry_run import dry_run
    from gitool.training.hardware import Hardware

    hardware = Hardware(found.recipe.train.device, found.recipe.train.precision)
    dry_run(found.model, found.task, found.handlers(found.predicted))
    data = hardware.broadcast(lambda: prepare(found))
    preprocess = Preprocess(data.transforms, data.task.image_size)
    room = round(data.recipe.train.cache_gb * GB)
    store = FrameStore(data.listing.samples, data.survey.digests, preprocess, data.handlers(data.learnt), room)
    with ExitStack() as stack:
        run = hardware.broadcast(lambda: stack.enter_context(run_folder.claimed(data, folder, resume)))
        if run.info.status == "finished":
            log.info(f"{run.path} is already finished.")
            return run
        log.info(f"Training {run.path} on {hardware.device}. {data.plan.method}")
        with tracked(data.recipe, run) as on_epoch:
            _Training(data, store, hardware).run(run, on_epoch)
    return hardware.broadcast(lambda: Run.open(run.path))


class _HeldOut(NamedTuple):
    test: Evidence
    val: Evidence | None


class _Training:
    def __init__(self, data: Prepared, store: FrameStore, hardware: Hardware) -> None:
        self.data, self.store, self.hardware = data, store, hardware

    def run(self, run: Run, on_epoch: Epoch) -> None:
        numbers = range(len(self.data.plan.partitions))
        if not self.data.plan.pooled:
            self.fit(run, 0, on_epoch)
            return
        folds = [held_out for number in numbers if (held_out := self.fold(run, number))]
        if self.hardware.is_main:
            fits = [fold.info for fold in run.folds]
            seconds = round(sum(fit.training["seconds"] for fit in fits), 1)
            self.fit_flags(run, numbers)
            training, bfloat16 = {**fits[0].training, "seconds": seconds}, all(fit.bfloat16 for fit in fits)
            run = run.seal(FLAGS, engine=fits[0].engine, bfloat16=bfloat16, training=training)
            vals = [fold.val for fold in folds if fold.val]
            pooled = _HeldOut(pool([fold.test for fold in folds]), pool(vals) if len(vals) == len(folds) else None)
            self.finish(run, pooled, None, numbers)

    def fold(self, parent: Run, number: int) -> _HeldOut | None:
        folder, partition = parent.path / "folds" / str(number), self.data.plan.partitions[number]

        def begin() -> Run:
            done = (folder / "run.json").exists() and Run.open(folder).info.status == "finished"
            return Run.open(folder) if done else run_folder.start(self.data, folder, number)

        run = self.hardware.broadcast(begin)
        log.info(f"Holding out {partition.name} ({number + 1} of {len(parent.info.folds)}).")
        if run.info.status != "finished":
            with tracked(self.data.recipe, run) as on_epoch:
                return self.fit(run, number, on_epoch)
        return self.held_out(run, number) if self.hardware.is_main else None

    def fit(self, run: Run, number: int, on_epoch: Epoch) -> _HeldOut | None:
        from gitool.training.fitting import Fitter

        data, partition = self.data, self.data.plan.partitions[number]
        log.info(
            f"{len(partition.train)} training, {len(partition.val)} validation and {len(partition.test)} test frames."
        )
        parts = partition.train, partition.val
        fitter = Fitter(data.recipe, data.task, data.predicted, self.store, parts, self.hardware, run.path)
        fitted = fitter.run(on_epoch)
        if fitted is None:
            return None
        self.fit_flags(run, [number])
        run = run.seal(WEIGHTS, GRAPH, FLAGS, **fitted.facts)
        held_out = self.held_out(run, number, fitted.validation)
        columns = [*data.task_columns, *data.recipe.subgroups]
        save_evidence(run.path / TEST_FRAMES, held_out.test, data.listing, data.handlers(data.predicted), columns)
        self.finish(run, held_out, fitted, [number])
        for checkpoint in run.path.glob("checkpoint*.safetensors"):
            checkpoint.unlink()
        return held_out

    def learnt_from(self, number: int) -> Array:
        partition = self.data.plan.partitions[number]
        return np.union1d(partition.train, partition.val)

    def fit_flags(self, run: Run, numbers: Sequence[int]) -> None:
        data, indices = self.data, np.unique(np.concatenate([self.learnt_from(number) for number in numbers]))
        flagger = Flagger.fit([data.listing.samples[i].path for i in indices], data.groups[indices], data.recipe.seed)
        write_bytes(run.path / FLAGS, save(flagger.to_arrays()))

    def held_out(self, run: Run, number: int, validation: Predictions | None = None) -> _HeldOut:
        data, partition = self.data, self.data.plan.partitions[number]
        predictor = predictor_for(run, data.model, str(self.hardware.device))  # as any later command will open it

        def evidence(indices: Array, known: Predictions | None) -> Evidence:
            samples = [data.listing.samples[i] for i in indices]
            return scoring.gather(samples, data.groups[indices], predictor, data.recipe.seed, known)

        return _HeldOut(
            evidence(partition.test, None), evidence(partition.val, validation) if len(partition.val) else None
        )

    def finish(self, run: Run, held_out: _HeldOut, fitted: Fitted | None, numbers: Sequence[int]) -> None:
        """Score, report and mark finished. Explanations and probes are for the whole run, not for each fold."""
        data, recipe, (test, val) = self.data, self.data.recipe, held_out
        whole = bool(run.info.folds) or not data.plan.pooled
        scorer = scoring.Scorer.of(cast(TrainedModel, test.predictors[0]), recipe.evaluate)
        scores = scorer.test(test, recipe.subgroups)
        shortcuts, probes = self.shortcuts(scorer.tasks[0], numbers) if whole else ({}, [])
        metrics = {
            **scores.document(),
            "val": val and scorer.validation(val).metrics,
            "shortcuts": shortcuts,
            "synthetic": run.info.synthetic,
            "leaky": run.info.leaky,
            "patient_overlap": "leaky" if run.info.leaky else "none" if data.knows_patients else "unknown",
            "cautions": [*run.info.cautions, *scores.cautions, *(b.text for b in probes if isinstance(b, Caution))],
        }
        if recipe.operating_point:
            metrics["operating_point"] = results.operating_point(recipe.operating_point, run, scores.metrics)
        partitions = [data.plan.partitions[number] for number in numbers]
        if origins := data.label_origins(partitions):
            metrics["label_origins"] = origins
        if data.listing.corrections:
            write_corrections(run.path / CORRECTIONS, data.listing)
        names = group_names(data.listing.samples, data.groups)
        scores.write_tables(run.path, data.listing, [names[i] for partition in partitions for i in partition.test])
        write_json(run.path / "metrics.json", metrics)
        if recipe.report != "none":
            tables = [block for block in probes if isinstance(block, Table)]
            self.report(run, scores, metrics, tables, fitted, partitions, whole)
        files = "predictions.csv", "metrics.json", TEST_FRAMES, CORRECTIONS
        run.seal(*files, status="finished", finished=run_folder.now())

    def shortcuts(self, task: TaskHandler, numbers: Sequence[int]) -> tuple[dict[str, Estimate], list[Block]]:
        data, samples = self.data, self.data.listing.samples
        if (names := task.classes_of(samples)) is None:
            return {}, []
        labelled = [replace(sample, label=name) for sample, name in zip(samples, names, strict=True)]
        pairs = [(self.learnt_from(number), data.plan.partitions[number].test) for number in numbers]
        geometry = [transform for transform in data.recipe.transforms if isinstance(transform, Geometry)]
        scores = probe_shortcuts(labelled, data.survey, data.groups, pairs, data.recipe.seed, geometry=geometry)
        return scores, shortcut_blocks(scores, len(set(names)))

    def report(
        self,
        run: Run,
        scores: scoring.Scores,
        metrics: dict[str, Any],
        probes: Sequence[Block],
        fitted: Fitted | None,
        partitions: Sequence[Partition],
        whole: bool,
    ) -> None:
        data, recipe, leading = self.data, self.data.recipe, scores.tasks[0]
        shared = recipe.report == "shareable"
        listing = replace(data.listing, notes=[]) if shared else data.listing
        parts = [
            results.summary_section(metrics, probes),
            results.data_section(listing, data.groups, data.plan.method, partitions, leading),
            *scores.sections(),
        ]
        if fitted:
            parts += [results.training_section(fitted.history, run.info), Section("Balancing", fitted.blocks)]
        parts.append(explanation_section(scores.evidence, leading, recipe.explain if whole and not shared else ()))
        used = list(run_folder.components(recipe))
        parts += methods.sections(recipe, run, listing, data.plan.method, metrics, used, scores.tasks)
        results.write(run.path, run.info.name, parts, metrics, shared)
