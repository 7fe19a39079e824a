"""What a recipe may hold, and its defaults."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from itertools import combinations, pairwise
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, PrivateAttr, model_validator

from gitool.contracts import (
    Augmentation,
    Balancer,
    Dataset,
    Evaluator,
    Explainer,
    FixedTransform,
    Geometry,
    Listing,
    LocalPath,
    Model,
    Options,
    Several,
    TaskType,
    Tracker,
)
from gitool.contracts.options import fields_by_key, locate
from gitool.recipe.context import context, reading
from gitool.registry import CORE, registry

Report = Literal["full", "shareable", "none"]

TABLES = (".csv", ".tsv", ".txt", ".xlsx", ".xlsm", ".xls")


class Split(Options):
    """How frames are divided. Groups and near-copies stay together unless a leaky setting says otherwise."""

    val: float = Field(0.15, ge=0, lt=1, description="The share for early stopping and calibration.")
    test: float = Field(0.2, gt=0, lt=1, description="The share for testing, without `folds` or `hold_out`.")
    folds: Annotated[int, Field(ge=2, le=100)] | Literal["given"] | None = Field(
        None, description="Cross-validate over this many folds, or over the data's own."
    )
    hold_out: Several[str] = Field((), description="Test on each `source` in turn, or on each source named here.")
    given: Literal["repair", "keep", "ignore"] = Field(
        "repair",
        description="For the data's own split: `repair` drops the training side of each overlap, `keep` leaves it "
        "(leaky), and `ignore` splits afresh.",
    )
    seed: int | None = Field(None, ge=0, description="Fixes the split apart from the recipe's `seed`.")
    by: Literal["group", "image"] = Field("group", description="`image` splits at random, as many papers do (leaky).")
    from_: LocalPath | None = Field(
        None, alias="from", description="An earlier run. Every group that it knew stays on the side that it had there."
    )

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if self.folds and self.hold_out:
            raise ValueError("give either folds or hold_out, not both.")
        if self.val + self.test >= 1 and not (self.folds or self.hold_out):
            raise ValueError("val and test leave nothing to train on. Make them add up to less than 1.")
        return self


class Train(Options):
    """How the network is fitted. A model may have defaults of its own, which a run's recipe.yaml shows."""

    mode: Literal["finetune", "probe"] = Field("finetune", description="`probe` fits only the last, linear layer.")
    epochs: int = Field(20, ge=1, description="The most passes over the training split.")
    batch_size: int = Field(32, ge=2, description="Frames in each step, over all processes.")
    lr: float = Field(1e-3, gt=0, description="The peak learning rate.")
    image_size: int = Field(224, ge=16, le=2048, description="Whole frames are stretched to this square.")
    optimizer: Literal["adamw", "adam", "sgd"] = Field("adamw", description="The optimiser.")
    weight_decay: float = Field(0.01, ge=0, description="Applied to weights, but not to biases or norms.")
    momentum: float = Field(0.9, ge=0, lt=1, description="SGD's momentum, or Adam's first beta.")
    schedule: Literal["cosine", "step", "constant"] = Field("cosine", description="How the learning rate falls.")
    warmup: float = Field(1, ge=0, description="Epochs over which the learning rate first rises.")
    halve_every: int = Field(10, ge=1, description="Epochs between halvings, for the `step` schedule.")
    patience: int = Field(6, ge=0, description="Stop after this many epochs with no gain on validation; 0 never.")
    averaging: float = Field(0, ge=0, lt=1, description="Keep a moving average of the weights, with this decay.")
    frames_per_group: int | None = Field(
        None, ge=1, description="Each epoch draws at most this many frames of each class from a patient or video."
    )
    cache_gb: float = Field(10, gt=0, description="Disk for decoded frames. Those that do not fit are read again.")
    precision: Literal["auto", "mixed", "full"] = Field(
        "auto", description="`auto` is mixed where that is faster. `full` also keeps predictions out of bfloat16."
    )
    device: str = Field("auto", pattern=r"^(auto|cpu|mps|cuda(:\d+)?)$", description="auto, cpu, cuda, cuda:N or mps.")


class OperatingPoint(Options):
    """Predict a class whenever its probability reaches the threshold that gives a sensitivity on validation data."""

    target: str = Field(description="The class that must not be missed.")
    sensitivity: float = Field(0.95, gt=0, le=1, description="The share of its validation frames to catch.")


def dataset_for(path: Path, keys: Iterable[str] = ()) -> dict[str, Any]:
    """The dataset that reads `path`: one that recognises it and has these options, or else `table` or `folder`."""
    fitting = (cls for _, cls in registry().components(Dataset) if set(keys) <= fields_by_key(cls).keys())
    known = (cls for cls in fitting if path.exists() and cls.recognises(path))
    plain = "table" if path.is_file() or path.suffix.lower() in TABLES else "folder"
    return {"use": next(map(registry().name_of, known), plain), "path": path}


def _of_folder_or_table(keys: Iterable[str]) -> set[str]:
    """Only these keys choose a dataset, so that a misspelt one is reported by the dataset that it was meant for."""
    plain = (registry().find(Dataset, f"{CORE}:{name}") for name in ("folder", "table"))
    return {key for cls in plain for key in fields_by_key(cls)}.intersection(keys)


def data_options(value: Any) -> Any:
    """`data: frames/` and `data: {path: frames/}` need no `use`, and nor does a list of sets."""
    if isinstance(value, list | tuple):
        return {"use": f"{CORE}:combined", "sets": value}
    if isinstance(value, Path):
        return dataset_for(locate(value))
    options = {"use": value} if isinstance(value, str) else value
    if not isinstance(options, dict):
        return value
    name = options.get("use")
    # A folder may be named as a dataset is, such as EDD2020 or coco. Only `phantom` can stand without a path.
    is_folder = isinstance(value, str) and value != "phantom" and locate(value).is_dir()
    known = {cls.use for _, cls in registry().components(Dataset)}
    if isinstance(name, str) and (is_folder or name.casefold() not in known):
        rest = {key: item for key, item in options.items() if key != "use"}
        if any(mark in name for mark in "/\\.") or ("path" not in rest and locate(name).exists()):
            options = {"path": name, **rest}
    if "use" not in options and isinstance(path := locate(options.get("path")), Path):
        return {**options, **dataset_for(path, _of_folder_or_table(options))}
    return options


def with_model_name(value: Any) -> Any:
    """`model: {name: resnet50}` means timm."""
    return {"use": "timm", **value} if isinstance(value, dict) else value


def _installed(distributions: tuple[str, ...]) -> tuple[str, ...]:
    if problems := [f"{name} {why}" for name in distributions if (why := registry().missing(name))]:
        raise ValueError(f"{'; '.join(problems)}. Install it with pip, from its folder or git URL.")
    return distributions


def _geometry_first(transforms: tuple[FixedTransform, ...]) -> tuple[FixedTransform, ...]:
    for before, after in pairwise(transforms):
        if isinstance(after, Geometry) and not isinstance(before, Geometry):
            raise ValueError(f"geometry always runs first. Put {after.use} before {before.use}.")
    return transforms


def _one_for_each_output(tasks: tuple[TaskType, ...]) -> tuple[TaskType, ...]:
    for first, second in combinations(tasks, 2):
        if first.output == second.output:
            raise ValueError(f"{first.use} and {second.use} both use the model's {first.output}. Keep one.")
    return tasks


Transforms = Annotated[Several[FixedTransform], AfterValidator(_geometry_first)]


class Recipe(Options):
    """A whole experiment. Only `data` is required."""

    name: str = Field("run", min_length=1, max_length=100, description="Names the run. By default, the file's name.")
    requires: Annotated[Several[str], AfterValidator(_installed)] = Field((), description="Plugins that it needs.")
    seed: int = Field(0, ge=0, lt=2**32, description="Fixes the split, the first weights and every random choice.")
    data: Annotated[Dataset, BeforeValidator(data_options)] = Field(
        description="A dataset, the path of a folder or table, or a list of those."
    )
    corrections: Several[LocalPath] = Field((), description="Tables that relabel frames or leave them out, in order.")
    task: Annotated[Several[TaskType], AfterValidator(_one_for_each_output)] = Field(
        (), description="What to learn from the data. By default, what the data and the model imply."
    )
    split: Split = Field(default_factory=Split, description="How frames are divided.")
    transforms: Transforms = Field((), description="Geometry, then pixel transforms. They are saved with the model.")
    augment: Several[Augmentation] = Field((), description="Random changes in training. By default, the model's.")
    model: Annotated[Model | None, BeforeValidator(with_model_name)] = Field(
        None, description="By default `timm`, or `unet` for data that has masks and no labels."
    )
    balance: Balancer | None = Field(
        "class-weights",  # type: ignore[assignment]
        description="How unequal classes are evened out in training; `none` leaves them.",
    )
    train: Train = Field(default_factory=Train, description="How the network is fitted.")
    operating_point: OperatingPoint | None = Field(None, description="By default, the most probable class wins.")
    evaluate: Several[Evaluator] = Field((), description="By default, the usual evaluators for the model's outputs.")
    subgroups: Several[str] = Field((), description="Columns of the table, by whose values the scores are also given.")
    explain: Several[Explainer] = Field(
        ("shap",),  # type: ignore[arg-type]
        description="The explanations in the report.",
    )
    report: Report = Field("full", description="`shareable` leaves out frames, paths and ids; `none` draws nothing.")
    track: Several[Tracker] = Field((), description="Trackers, such as TensorBoard, that follow training.")
    variants: dict[str, dict[str, Any] | None] = Field({}, description="Named changes, for `gitool compare`.")
    grid: dict[str, list[Any]] = Field({}, description="Keys and the values to cross, for `gitool compare`.")

    #: The saved run whose recipe.yaml this is, if its data is still the run's own.
    _run: Path | None = PrivateAttr(None)

    def of_run(self, folder: Path) -> Recipe:
        """This recipe, reading its data as the run in `folder` did."""
        recipe = self.model_copy()
        recipe._run = folder
        return recipe

    def listing(self) -> Listing:
        """The samples of its data, corrected. It asks nothing that its tasks or its saved run have settled."""
        known = context().with_tasks(self.task)
        with reading(known.as_trained(self._run) if self._run else known):
            if not self.corrections:
                return self.data.build()
            corrected = {"use": f"{CORE}:corrected", "data": self.data, "tables": self.corrections}
            return Dataset.model_validate(corrected).build()

    def spec(self, path: Callable[[Path], str] = str) -> dict[str, Any]:
        spec = super().spec(path)
        if spec["data"]["use"] in ("combined", f"{CORE}:combined"):
            spec["data"] = spec["data"]["sets"]
        return spec

    def completed(self, default_model: str = "timm") -> Recipe:
        """This recipe with its model chosen, and that model's defaults in the keys that were left out."""
        model = self.model or Model.model_validate(default_model)
        given = {key: getattr(self.train, key) for key in self.train.model_fields_set}
        changes: dict[str, Any] = {"model": model, "train": Train(**{**model.training(), **given})}
        if "augment" not in self.model_fields_set:
            changes["augment"] = tuple(map(Augmentation.model_validate, model.augmentations()))
        return self.model_copy(update=changes)
