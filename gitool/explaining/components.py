"""The built-in explainers."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING, Annotated, ClassVar, TypeAlias

from pydantic import Field

from gitool.contracts import Array, Explainer, Explanation, Predictor
from gitool.hookspecs import hookimpl

if TYPE_CHECKING:
    from gitool.explaining.sampled import Estimator

Explain: TypeAlias = Callable[[Predictor, Array, str, int], Explanation]

Budget = Annotated[int, Field(ge=16, le=100_000, description="The most model calls to spend on one map.")]

#: With fewer calls, the cells of `shap` are too many, and the check of a quicker model costs more than it saves.
AMPLE = 128


class _Sampled(Explainer):
    #: With fewer calls for each region, noise costs more faithfulness than the finer map gains.
    calls_per_region: ClassVar[float]

    budget: Budget
    regions: int | None = Field(
        None, ge=2, le=256, description="Cut the frame into this many regions that follow its colours."
    )
    retries: int | None = Field(
        None,
        ge=0,
        le=5,
        description="How often a map that fails its check is made again, each time with twice the calls. "
        "By default once, and never if you set `budget`.",
    )
    quick: bool = Field(
        True, description="Run partly hidden frames in 8 bits, and read class activation maps, where the model allows."
    )

    def _region_count(self) -> int:
        return self.regions or min(max(round(self.budget / self.calls_per_region), 8), 128)

    def _bind(self, estimate: Estimator) -> Explain:
        from gitool.explaining.sampled import explain

        retries = self.retries
        if retries is None:
            retries = 0 if "budget" in self.model_fields_set else 1
        is_exact = self.regions is not None and self.budget >= 2**self.regions
        quick = self.quick and self.budget >= AMPLE and not is_exact
        return partial(explain, estimate=estimate, budget=self.budget, retries=retries, quick=quick)


class Shap(_Sampled):
    """Signed Shapley values, which add up to the prediction minus that for a wholly hidden frame.

    They are of square cells, which are smaller where the evidence is. With `regions`, or a `budget` under 128, they
    are of regions that follow the frame's colours, and are exact when `budget` reaches 2 to the power of `regions`.
    """

    use = "shap"
    citation = "Lundberg and Lee, A unified approach to interpreting model predictions, NeurIPS 2017."
    calls_per_region = 7

    budget: Budget = 256

    def build(self) -> Explain:
        from gitool.explaining import adaptive, shapley

        if self.regions is None and self.budget >= AMPLE:
            return self._bind(adaptive.estimate)
        return self._bind(partial(shapley.estimate, regions=self._region_count()))


class ShapPartition(Explainer):
    """The shap library's Partition explainer as it comes: Owen values of rectangles, hidden by blurring.

    It is slower than `shap`, and a blur keeps colour, so it can miss a flat red area.
    """

    use = "shap-partition"
    citation = Shap.citation

    budget: Budget = 500

    def build(self) -> Explain:
        from gitool.explaining.partition import explain

        return partial(explain, budget=self.budget)


class Lime(_Sampled):
    """The weights of a linear model fitted to the log-odds for partly hidden frames, and the fit's R²."""

    use = "lime"
    citation = 'Ribeiro, Singh and Guestrin, "Why should I trust you?", KDD 2016.'
    calls_per_region = 10 / 3

    budget: Budget = 200

    def build(self) -> Explain:
        from gitool.explaining.surrogate import estimate

        return self._bind(partial(estimate, regions=self._region_count()))


class Occlusion(Explainer):
    """How far the prediction falls when one region is hidden, averaged from coarse regions to fine ones."""

    use = "occlusion"
    citation = "Zeiler and Fergus, Visualizing and understanding convolutional networks, ECCV 2014."

    budget: Budget = 128

    def build(self) -> Explain:
        from gitool.explaining.occlusion import explain

        return partial(explain, budget=self.budget)


class GradCam(Explainer):
    """The network's last spatial features, weighted by their gradients. Quick and coarse, and it loads torch."""

    use = "gradcam"
    citation = "Selvaraju et al., Grad-CAM, ICCV 2017."

    def build(self) -> Explain:
        from gitool.explaining.gradcam import explain

        return explain


@hookimpl
def gitool_explainers() -> list[type[Explainer]]:
    return [Shap, ShapPartition, Lime, Occlusion, GradCam]
