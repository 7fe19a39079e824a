"""From a recipe to checked, grouped and split samples: everything that happens before training."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from pathlib import Path

import numpy as np

from gitool.auditing.duplicates import find_duplicates
from gitool.auditing.groups import link
from gitool.auditing.splits import Partition, Plan, plan_split
from gitool.auditing.survey import Survey, survey
from gitool.contracts import Array, Dataset, FixedTransform, Listing, Model, Task, TaskContext, TaskHandler, TaskType
from gitool.errors import InputError, listed, suggest
from gitool.inference.preprocess import count_channels
from gitool.parallel import threaded
from gitool.progress import log
from gitool.recipe import Recipe
from gitool.tasks.selection import implied_tasks, in_order
from gitool.workflows.earlier_split import earlier_sides, inherit_options
from gitool.workflows.label_origins import LabelOrigins
from gitool.workflows.run_frames import files_state, fingerprint, truth_digests
from gitool.workflows.table_columns import with_columns, with_subgroups

UNKNOWN_OVERLAP = (
    "The data has no patient ids, so patient overlap is unknown. Near-copies were kept together, but other frames "
    "of one patient may be on both sides of the split, which flatters these scores."
)
SYNTHETIC = "The data is synthetic. Its scores show that the pipeline works, and say nothing about patients."


@dataclass(frozen=True)
class Listed:
    """A recipe with its defaults filled in, and the samples that its model can learn from. Nothing is decoded."""

    recipe: Recipe
    model: Model
    listing: Listing
    #: Every task that the model was offered, whether or not it takes them up. The leading one comes first.
    offered: Sequence[TaskType]
    #: The `files_state` of the data just before it was listed.
    files: str

    @cached_property
    def task(self) -> Task:
        return describe_task(self.recipe, self.model, self.listing, self.offered)

    @cached_property
    def predicted(self) -> list[TaskType]:
        return [task for task in self.offered if task.output in self.model.outputs(self.task)]

    @cached_property
    def learnt(self) -> list[TaskType]:
        """Those that it predicts, and then any that only guide its training."""
        guides = self.model.learns_from(self.task) - self.model.outputs(self.task)
        return [*self.predicted, *(task for task in self.offered if task.output in guides)]

    def handlers(self, tasks: Sequence[TaskType]) -> list[TaskHandler]:
        return [task.build(TaskContext(self.task, self.model)) for task in tasks]

    @property
    def task_columns(self) -> list[str]:
        return [name for task in self.learnt for name in task.columns()]

    @property
    def transforms(self) -> list[FixedTransform]:
        return [*self.recipe.transforms, *self.model.transforms()]


@dataclass(frozen=True)
class Prepared(Listed):
    """The same once every frame has been read, grouped and given its side."""

    survey: Survey
    groups: Array
    plan: Plan

    @cached_property
    def fingerprint(self) -> str:
        """Changes with any frame's content, name, truth or group."""
        with_masks = "masks" in self.model.learns_from(self.task)
        return fingerprint(self.listing, self.survey.digests, with_masks, self.task_columns)

    @cached_property
    def truth_digests(self) -> list[dict[str, str]]:
        return list(threaded(partial(truth_digests, columns=self.task_columns), self.listing.samples))

    @property
    def knows_patients(self) -> bool:
        return all(sample.group is not None for sample in self.listing.samples)

    @property
    def cautions(self) -> list[str]:
        cautions = [SYNTHETIC, *self.plan.cautions] if self.listing.synthetic else [*self.plan.cautions]
        if not self.knows_patients and self.recipe.split.by == "group":
            cautions.append(UNKNOWN_OVERLAP)
        return [*cautions, *self.label_origins(self.plan.partitions).cautions()]

    def label_origins(self, partitions: Sequence[Partition]) -> LabelOrigins:
        samples = self.listing.samples
        learnt = {index for partition in partitions for index in (*partition.train, *partition.val)}
        tested = {index for partition in partitions for index in partition.test}
        return LabelOrigins.of(self.listing, [samples[i] for i in learnt], [samples[i] for i in tested])


def data_folders(dataset: Dataset, listing: Listing) -> set[Path]:
    """Where gitool must not write: the folders of frames, and the dataset's own folder."""
    datasets = [dataset, *(getattr(member, "dataset", None) for member in getattr(dataset, "sets", ()))]
    paths = (getattr(own, "path", None) for own in datasets)
    return listing.folders | {path for path in paths if isinstance(path, Path) and path.is_dir()}


def with_truth(listing: Listing, model: Model, tasks: Sequence[TaskType]) -> Listing:
    """The samples that have the truth of the leading task, as the tasks read it. For the other tasks, some will do."""
    for task in tasks:
        listing = task.prepare(with_columns(listing, task.columns(), f"task {task.use}"))
    known = [tasks[0].knows(sample) for sample in listing.samples]
    if not any(known):
        raise InputError(
            f"{listing.root} has no {tasks[0].truth}, and the model {model.use} needs them. "
            "Check the options under data (gitool components datasets), or choose another model."
        )
    return listing.keep(known, f"have no {tasks[0].truth}")


def checked(listing: Listing, leading: TaskType) -> tuple[Listing, Survey]:
    """Read every frame, and have the leading task settle any file that stands under several labels."""
    seen = survey([sample.path for sample in listing.samples])
    if seen.errors:
        raise InputError(listed("files cannot be read", seen.errors))
    copies = defaultdict(list)
    for sample, digest in zip(listing.samples, seen.digests, strict=True):
        copies[digest].append(sample)
    kept = {
        sample.path: sample for same in copies.values() for sample in (leading.reconcile(same) if same[1:] else same)
    }
    settled = replace(listing, samples=[kept.get(sample.path, sample) for sample in listing.samples])
    clear = settled.keep([sample.path in kept for sample in listing.samples], "are the same file under several labels")
    return clear, seen if clear is settled else seen.only([i for i, s in enumerate(listing.samples) if s.path in kept])


def describe_task(recipe: Recipe, model: Model, listing: Listing, tasks: Sequence[TaskType]) -> Task:
    task = Task((), recipe.train.image_size, count_channels([*recipe.transforms, *model.transforms()]))
    for task_type in tasks:
        task = task_type.describe(listing, task)
    return task


def _default_model(recipe: Recipe, listing: Listing) -> str:
    """That of the last task named, which can also serve those before it, or else of the first that the data has."""
    if not recipe.task:
        present = (task for task in implied_tasks(listing) if any(map(task.knows, listing.samples)))
        return next((task.default_model for task in present if task.default_model), "timm")
    last = in_order(recipe.task)[-1]
    if last.default_model is None:
        raise InputError(f"The task {last.use} has no default model. Name one: gitool components models lists them.")
    return last.default_model


def list_samples(recipe: Recipe) -> Listed:
    recipe = recipe.model_copy(update={"split": inherit_options(recipe.split)})
    files, listing = files_state(recipe.data), with_subgroups(recipe.listing(), recipe.subgroups)
    recipe = recipe.completed("" if recipe.model else _default_model(recipe, listing))
    model = recipe.model
    assert model is not None
    implied = {task.output: task for task in implied_tasks(listing)}
    offered = {task.output: task for task in recipe.task} or implied
    task = describe_task(recipe, model, listing, in_order(offered.values()))
    for output in model.outputs(task) - offered.keys():
        if output not in implied:
            raise InputError(f"The model {model.use} predicts {output}, and the recipe names no task for that.")
        offered[output] = implied[output]
    found = Listed(recipe, model, listing, in_order(offered.values()), files)
    for named in recipe.task:
        if not any(map(named.knows, with_columns(listing, named.columns(), f"task {named.use}").samples)):
            raise InputError(f"{listing.root} has no {named.truth}, which the task {named.use} needs. Check `data`.")
        if named not in found.learnt:
            raise InputError(
                f"The model {model.use} does not learn {named.output}, which the task {named.use} needs. "
                "Choose another model, or remove that task."
            )
    listing = with_truth(listing, model, found.learnt)
    if recipe.split.folds == "given" and any(sample.fold is not None for sample in listing.samples):
        listing = listing.keep([sample.fold is not None for sample in listing.samples], "are in no given fold")
    return replace(found, listing=listing)


def prepare(found: Listed) -> Prepared:
    listing, seen = checked(found.listing, found.predicted[0])
    found, recipe, samples = replace(found, listing=listing), found.recipe, listing.samples
    for note in listing.notes:
        log.info(note)
    for task in found.predicted:
        task.check(listing, found.task)
    if point := recipe.operating_point:
        classes = found.task.classes if found.predicted[0].takes_operating_point else ()
        if point.target not in classes:
            hint = suggest(point.target, classes)
            raise InputError(f"operating_point.target: no class is called '{point.target}'. {hint}")
    seen.keep()
    groups = link(samples, find_duplicates(seen, [sample.group for sample in samples]))
    # The data decides what is stratified by, and not the model, so that different models share a split.
    (leading,) = found.handlers([next(task for task in found.offered if all(map(task.knows, samples)))])
    earlier = earlier_sides(recipe.split.from_, listing, seen) if recipe.split.from_ else None
    plan = plan_split(
        samples, np.array(leading.strata(samples)), groups, recipe.split, recipe.seed, seen.digests, earlier
    )
    return Prepared(recipe, found.model, listing, found.offered, found.files, seen, groups, plan)
