"""The explanations in a run's report."""

from __future__ import annotations

from collections.abc import Sequence

from gitool.contracts import Block, Caution, Chart, Evidence, Explainer, Section, TaskHandler
from gitool.data.images import read_image
from gitool.errors import GitoolError
from gitool.progress import track

EXPLAINED = 3


def explanation_section(evidence: Evidence, task: TaskHandler, explainers: Sequence[Explainer]) -> Section:
    from gitool.explaining.evidence import assess
    from gitool.explaining.pictures import explanation_figure

    blocks: list[Block] = []
    for number, index in enumerate(track(task.examples(evidence, EXPLAINED) if explainers else [], "Explaining"), 1):
        sample, predictor = evidence.samples[index], evidence.predictors[index]
        image, truth = read_image(sample.path), task.truth_text(sample)
        try:
            maps = {method.use: predictor.explain(image, method, seed=evidence.seed) for method in explainers}
            maps = {name: assess(predictor, image, own, evidence.seed) for name, own in maps.items()}
        except GitoolError as error:
            blocks.append(Caution(f"{sample.path.name} is not explained: {error}"))
            continue
        caption = sample.path.name + (f", truth: {truth}" if truth else "")
        blocks.append(Chart(f"explanation-{number}", explanation_figure(image, maps), caption))
    return Section("Explanations", blocks)
