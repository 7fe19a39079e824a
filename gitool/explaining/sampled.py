"""Running an estimator that samples: within a budget, and again with more calls if its map fails the check."""

from __future__ import annotations

from collections.abc import Callable
from typing import TypeAlias

import numpy as np

from gitool.contracts import Array, Explanation, Predictor
from gitool.contracts.geometry import Mapping
from gitool.explaining.faithfulness.check import Check
from gitool.explaining.regions import Probe
from gitool.explaining.sampling import FrameMap

#: (probe, the calls that it may spend, the source of chance) -> a map.
Estimator: TypeAlias = Callable[[Probe, int, np.random.Generator], FrameMap]


def explain(
    predictor: Predictor,
    rgb: Array,
    target: str,
    seed: int,
    *,
    estimate: Estimator,
    budget: int,
    retries: int,
    quick: bool,
) -> Explanation:
    frame, mapping = predictor.frame(rgb)
    probe, rng = Probe(predictor, frame, target), np.random.default_rng(seed)
    if quick:
        probe.speed_up()
    values, details = estimate(probe, budget - probe.calls, rng)
    if not retries:
        return probe.explanation(values, mapping, **details)

    check, attempts = Check(probe, Mapping.resize(frame.shape, frame.shape), seed), 1
    verdict = check(values)
    while not verdict["reliable"] and attempts <= retries and not details.get("exact"):
        values, details = estimate(probe, budget * 2**attempts, rng)
        verdict, attempts = check(values), attempts + 1
    return probe.explanation(values, mapping, **details, **verdict, attempts=attempts)
