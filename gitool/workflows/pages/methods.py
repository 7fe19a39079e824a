"""What a paper needs from a run: a methods paragraph, citations, a reporting checklist, and how to repeat it."""

from __future__ import annotations

import shlex
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

from gitool.contracts import Code, Component, Listing, Section, Table, TaskHandler
from gitool.stats.intervals import RESAMPLES

if TYPE_CHECKING:
    from gitool.inference.run import Run
    from gitool.recipe import Recipe

CLAIM = (
    "The topics are those of Tejani AS et al., Checklist for Artificial Intelligence in Medical Imaging (CLAIM): "
    "2024 Update, doi:10.1148/ryai.240300, condensed and in other words. A journal will want the original form."
)


def sections(
    recipe: Recipe,
    run: Run,
    listing: Listing,
    split: str,
    metrics: Mapping[str, Any],
    used: Sequence[Component],
    tasks: Sequence[TaskHandler],
) -> list[Section]:
    citations = dict.fromkeys(component.citation for component in used if component.citation)
    terms = [f"Terms of the data: {listing.terms}"] if listing.terms else []
    repeat: list[Any] = [", ".join(f"{name} {version}" for name, version in run.info.packages.items()) + "."]
    if recipe.report == "full":
        file = run.path / "recipe.yaml"
        repeat = [Code(f"gitool train {shlex.quote(str(file))}"), Code(file.read_text(encoding="utf-8")), *repeat]
    return [
        Section("Methods", [paragraph(recipe, run, listing, split, metrics, tasks), *citations, *terms]),
        Section("Checklist", [Table(["Topic", "From", "Where, or what to add"], checklist(recipe, metrics), CLAIM)]),
        Section("Repeat this run", repeat),
    ]


def _names(components: Sequence[Component]) -> str:
    return ", ".join(component.use for component in components)


def paragraph(
    recipe: Recipe, run: Run, listing: Listing, split: str, metrics: Mapping[str, Any], tasks: Sequence[TaskHandler]
) -> str:
    info, train, test = run.info, recipe.train, metrics["test"]
    classifies = tasks[0].classes_of(listing.samples) is not None
    assert recipe.model is not None
    validated = metrics["val"] is not None
    sentences = [
        f"The data held {len(listing.samples)} {'synthetic ' * info.synthetic}frames"
        + (f" in {len(info.classes)} classes ({', '.join(info.classes)})." if classifies else "."),
        *(task.method() for task in tasks),
        metrics["label_origins"].method() if "label_origins" in metrics else "",
        split,
        {
            "none": "Frames of one patient or video, and near-copies, stayed on one side of every split.",
            "unknown": "Near-copies stayed on one side of every split. With no patient ids, overlap is unknown.",
            "leaky": "Related frames were allowed on both sides of the split, so the results are optimistic.",
        }[metrics["patient_overlap"]],
        f"Whole frames were resized to {train.image_size} x {train.image_size} pixels"
        + (f", with the transforms {_names(recipe.transforms)}." if recipe.transforms else "."),
        f"The model was {recipe.model.describe()} ({info.training['parameters']:,} parameters).",
        "Its linear head was first fitted by logistic regression on fixed features."
        if info.training.get("head_first") and train.mode != "probe"
        else "",
        "It was "
        + (
            "fitted in its last, linear layer only, by logistic regression."
            if train.mode == "probe"
            else f"trained for at most {train.epochs} epochs with {train.optimizer} (peak learning rate {train.lr:g}, "
            f"{train.schedule} schedule, batch size {train.batch_size}, weight decay {train.weight_decay:g})"
            + (f" and the augmentations {_names(recipe.augment)}." if recipe.augment else ".")
        ),
        f"A moving average of the weights (decay {train.averaging:g}) was validated and kept."
        if train.averaging and train.mode != "probe"
        else "",
        f"Classes were balanced within the training split ({recipe.balance.use})."
        if classifies and recipe.balance and recipe.balance.use != "none"
        else "",
        "The weights with the lowest validation loss were kept"
        + (", and probabilities were temperature-scaled on the validation frames." if classifies else ".")
        if validated
        else "",
        "Fine-tuning did not improve on the head alone, so the network was kept as it was before it."
        if not info.folds and info.training["epochs"] and not info.training["best_epoch"]
        else "",
        "The network was run in bfloat16, which agreed with full precision on the validation frames."
        if info.bfloat16
        else "",
        f"Results are on {test['frames']} test frames in {test['groups']} groups. The 95% intervals come from "
        f"{RESAMPLES:,} Bayesian bootstrap resamples of whole groups, widened where groups or errors are few by one "
        "unseen group with the worst or the best score.",
        f"The work used gitool {info.packages['gitool-core']} and PyTorch {info.packages['torch']}, "
        f"with seed {recipe.seed}.",
    ]
    return " ".join(filter(None, sentences))


def checklist(recipe: Recipe, metrics: Mapping[str, Any]) -> list[tuple[str, str, str]]:
    def either(topic: str, filled: object, where: str, missing: str) -> tuple[str, str, str]:
        return (topic, "gitool", where) if filled else (topic, "the author", missing)

    return [
        (
            "Aim and design",
            "the author",
            "The clinical question, the intended use, and whether data was gathered ahead.",
        ),
        (
            "Origin of the data",
            "the author",
            "Centres, dates, who was included and excluded, ethics, de-identification.",
        ),
        ("Acquisition", "the author", "Endoscopes, processors, light modes, and how frames were picked from video."),
        (
            "Reference standard",
            "the author",
            "Who labelled, by what rule and with what tools, and how well they agreed.",
        ),
        ("Patients", "the author", "Demographics and clinical traits of each part of the split."),
        ("Size of the test set", "the author", "Why this many patients is enough."),
        ("Preprocessing and exclusions", "gitool", "Methods; Data and split."),
        either(
            "Independence of the test set",
            metrics["patient_overlap"] == "none",
            "Data and split: disjoint by patient or video.",
            "Show that no patient is on both sides. A patient id for each frame lets gitool ensure it.",
        ),
        ("Model, software and training", "gitool", "Methods; Repeat this run."),
        (
            "Choice of the final model",
            "the author",
            "Methods gives this run's rule. Say how many other runs you tried.",
        ),
        ("Metrics and their uncertainty", "gitool", "Summary; metrics.json."),
        either("Robustness", metrics["shortcuts"], "Summary: shortcut probes.", "Sensitivity analyses."),
        either(
            "Explanations",
            recipe.explain and recipe.report == "full",
            "Explanations.",
            "Any that you show, and their method.",
        ),
        either(
            "Failures",
            recipe.report == "full",
            "The worst errors, with their frames.",
            "What kinds of frame went wrong.",
        ),
        either(
            "External testing",
            recipe.split.hold_out,
            "Data and split: held-out sources.",
            "Test on another centre with gitool eval --data, or say why not.",
        ),
        ("Limits and implications", "the author", "Bias and generality. Start from the cautions under Summary."),
        ("Registration, access and funding", "the author", "Protocol, where the code and data are, and who paid."),
    ]
