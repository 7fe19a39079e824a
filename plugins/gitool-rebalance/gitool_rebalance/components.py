"""The options of this plugin's components."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

from pydantic import Field

from gitool import Balance, Balancer, Explainer, Model, Several, Task, TrainingSet

if TYPE_CHECKING:
    from gitool.nn import Network

Amount = Annotated[
    float, Field(ge=0, le=20, description="The most frames to make, for each real one. Weights even out the rest.")
]
Export = Annotated[bool, Field(description="Save the made frames as PNG files, under synthetic/ in the run.")]
Variation = Literal["noise", "blur", "colour", "context", "move"]


class Perturb(Balancer):
    """Fits the model, finds its evidence in frames of the smaller classes, and makes frames that keep the evidence
    and vary the rest. Training then goes on with those, and with any adversarial frames."""

    use = "perturb"
    citation = (
        "Optimizing Capsule Endoscopy via (SHAP) Perturbations and Optimal Data Distribution for Pancreatic Disease "
        "Classification."
    )

    explain: Several[Explainer] = Field(
        ({"use": "shap", "budget": 32, "regions": 12},),  # type: ignore[arg-type]
        min_length=1,
        description="The explainers, whose maps are averaged.",
    )
    budget: float = Field(6, gt=0, description="Model calls to spend on maps, for each training frame.")
    amount: Amount = 0.5
    keep: float = Field(0.4, gt=0, lt=1, description="The share of a frame that is kept as its evidence.")
    vary: Several[Variation] = Field(
        ("noise", "blur", "colour", "context"), min_length=1, description="Each made frame gets one of these changes."
    )
    clusters: int = Field(4, ge=1, le=100, description="Clusters in each class, over which made frames are spread.")
    uncertainty: float = Field(0.5, ge=0, lt=1, description="How strongly uncertain frames are favoured as parents.")
    alpha: float = Field(0, ge=0, lt=1, description="Adversarial frames' share of the training loss.")
    epsilon: int = Field(2, ge=1, le=64, description="The most that an adversarial pixel changes, in levels of 255.")
    export: Export = False

    @classmethod
    def example(cls, folder: Path) -> dict[str, Any]:
        return {"alpha": 0.1}

    def build(self) -> Callable[[TrainingSet], Balance]:
        from gitool_rebalance.perturb import balance

        return partial(balance, options=self)


class Smote(Balancer):
    """SMOTE on pixels: each new frame of a smaller class is a blend of a real one and a near neighbour in its class."""

    use = "smote"
    citation = "Chawla et al., SMOTE: Synthetic Minority Over-sampling Technique, JAIR 16, 2002."

    neighbours: int = Field(5, ge=1, le=100, description="How many of the nearest frames a partner is drawn from.")
    amount: Amount = 1
    export: Export = False

    def build(self) -> Callable[[TrainingSet], Balance]:
        from gitool_rebalance.smote import balance

        return partial(balance, options=self)


class CapsNet(Model):
    """A capsule network with dynamic routing, trained from scratch. A class's score is the length of its capsule."""

    use = "capsnet"
    citation = "Sabour, Frosst and Hinton, Dynamic Routing Between Capsules, NeurIPS 2017."

    width: int = Field(64, ge=4, le=512, description="Channels in the convolutions before the capsules.")
    capsules: int = Field(16, ge=1, le=64, description="Primary capsules at each position.")
    routings: int = Field(3, ge=1, le=10, description="Rounds of routing by agreement.")

    @classmethod
    def example(cls, folder: Path) -> dict[str, Any]:
        return {"width": 16, "capsules": 4}

    def training(self) -> dict[str, Any]:
        return {"optimizer": "adam", "weight_decay": 0, "image_size": 128, "epochs": 30, "patience": 10}

    def build(self, task: Task) -> Network:
        from gitool_rebalance.capsnet import CapsuleNetwork

        return CapsuleNetwork(self, task)
