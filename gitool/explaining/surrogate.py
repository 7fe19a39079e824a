"""LIME: the lime library's weighted ridge fit, to the log-odds of gitool's partly hidden frames."""

from __future__ import annotations

import numpy as np
from lime.lime_base import LimeBase

from gitool.explaining.regions import Probe, Regions, spread
from gitool.explaining.sampling import FrameMap, coalitions, covariance

#: The lime library's own, for images.
KERNEL_WIDTH = 0.25


def estimate(probe: Probe, calls: int, rng: np.random.Generator, regions: int) -> FrameMap:
    labels = Regions(probe.frame).cut(regions)
    count = int(labels.max()) + 1
    half, _ = coalitions(count, calls // 2, rng)
    shown = np.concatenate([np.ones((1, count), bool), half, ~half])
    answers = probe.link(np.r_[probe.probability, probe.ask(labels, shown[1:])])
    distances = 1 - np.sqrt(shown.mean(axis=1))  # the cosine distance from the untouched frame
    surrogate = LimeBase(lambda distance: np.exp(-((distance / KERNEL_WIDTH) ** 2) / 2), random_state=0)
    # In these coordinates the ridge penalty is the prior, so that noise does not gather in the smallest regions.
    basis = np.linalg.cholesky(covariance(probe.frame, labels)) * count
    intercept, ranked, r2, _ = surrogate.explain_instance_with_data(
        shown @ basis, answers[:, None], distances, 0, count, feature_selection="none"
    )
    weights = basis @ [weight for _, weight in sorted(ranked)]
    fit = {"intercept": float(intercept), "weights": weights.tolist(), "r2": float(r2)}
    return FrameMap(spread(labels, weights), {"regions": count, **fit})
