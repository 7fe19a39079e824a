"""The model card of a bundle, in Markdown."""

from __future__ import annotations

import json
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from gitool.inference.precision import scored_in
from gitool.report.words import markdown, marks, metric_name
from gitool.workflows.pages.results import headline

if TYPE_CHECKING:
    from gitool.inference.run import Run


def model_card(bundle: Run, metrics: Mapping[str, Any]) -> str:
    info = bundle.info
    size, test = info.preprocessing.image_size, metrics["test"]
    facts = {
        "Predicts": ", ".join(info.outputs),
        "Tasks": ", ".join(spec["use"] for spec in info.tasks) or "the usual ones",
        "Classes": ", ".join(info.classes or info.mask_classes or info.box_classes) or "none",
        "Model": json.dumps(info.model, ensure_ascii=False)
        + f", the mean of {len(info.folds)} fits" * bool(info.folds),
        "Input": f"whole RGB frames, stretched to {size} x {size}",
        "Transforms": ", ".join(spec["use"] for spec in info.preprocessing.transforms) or "none",
        "Precision": scored_in(bundle),
        "Needs": ", ".join(
            f"{name} {version}"
            for name, version in {"gitool-core": info.packages["gitool-core"], **info.requires}.items()
        ),
        "Trained": "elsewhere"
        if info.imported
        else f"{info.finished[:10]}, from a set of {info.data['frames']} frames",
    }
    scores = {metric_name(key): value for key, value in headline(test, metrics["headline"]).items()}
    lines = [
        f"# {markdown(info.name)}",
        "",
        "For research use. This is not a medical device, and it may fail on frames from another hospital or endoscope.",
        "",
        "    gitool predict INPUT --run THIS_FOLDER",
        "",
        *(f"- **{name}:** {markdown(value)}" for name, value in facts.items()),
    ]
    if scores:
        lines += [
            "",
            "## Internal test" + (f" ({marks(metrics)})" if marks(metrics) else ""),
            "",
            f"In {metrics['scored_in']} precision, on {test['frames']} held-out frames in {test['groups']} groups, "
            "with 95% intervals.",
            "",
            *(f"- {name}: {value}" for name, value in scores.items()),
        ]
    lines += [f"\n{markdown(caution)}" for caution in metrics["cautions"]]
    return "\n".join(lines) + "\n"
