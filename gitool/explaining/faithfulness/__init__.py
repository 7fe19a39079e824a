"""The evaluator that scores explanations."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any, ClassVar

from pydantic import Field

from gitool.contracts import Evaluation, Evaluator, Evidence, Explainer, Several
from gitool.hookspecs import hookimpl


class Faithfulness(Evaluator):
    """Scores explanations of held-out frames: insertion and deletion against a random map, agreement with true masks,
    attribution outside the field of view, and whether maps change when the model's weights are randomised.

    It costs a few hundred model calls for each frame and method.
    """

    use = "faithfulness"
    citation = "Petsiuk, Das and Saenko, RISE, BMVC 2018."
    needs: ClassVar[frozenset[str]] = frozenset()

    methods: Several[Explainer] = Field(
        default=("shap",),  # type: ignore[arg-type]
        min_length=1,
        description="The explainers to score.",
    )
    frames: int = Field(default=20, ge=1, description="How many frames to explain, drawn evenly from the classes.")
    steps: int = Field(default=8, ge=2, le=256, description="The steps of each insertion and deletion curve.")
    sanity: bool = Field(
        True,
        description="Explain each frame again with randomised weights (Adebayo et al., 2018). It doubles the cost.",
    )

    @classmethod
    def example(cls, folder: Path) -> dict[str, Any]:
        return {"frames": 2, "methods": {"use": "shap", "budget": 32}}

    def build(self) -> Callable[[Evidence], Evaluation]:
        from gitool.explaining.faithfulness.evaluator import evaluate

        return partial(evaluate, methods=self.methods, frames=self.frames, steps=self.steps, sanity=self.sanity)


@hookimpl
def gitool_evaluators() -> list[type[Evaluator]]:
    return [Faithfulness]
