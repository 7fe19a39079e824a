"""Shapley values of regions that follow a frame's colours: KernelSHAP on paired coalitions, with a prior.

A first fit, to the log-odds, finds the pattern of the values. A second fits what that pattern leaves of the
probabilities, under the Shapley kernel. The prior fades as the coalitions run out, and the result is then exact.
"""

from __future__ import annotations

import numpy as np

from gitool.explaining.regions import Probe, Regions, spread
from gitool.explaining.regression import fit, kernel_correction, square_root, unseen_share
from gitool.explaining.sampling import FrameMap, coalitions, covariance


def estimate(probe: Probe, calls: int, rng: np.random.Generator, regions: int) -> FrameMap:
    labels = Regions(probe.frame).cut(regions)
    areas, prior = np.bincount(labels.ravel()) / labels.size, covariance(probe.frame, labels)
    before, total = probe.calls, probe.probability - probe.baseline
    shown, weights = coalitions(len(areas), (calls - probe.calls + before) // 2, rng)
    kept, dropped = probe.ask(labels, shown), probe.ask(labels, ~shown)

    signs, root = 2.0 * shown - 1, square_root(prior + np.outer(areas, areas))
    pattern = fit(signs, probe.link(kept) - probe.link(dropped), root, unseen_share(shown))
    pattern -= pattern.sum() * areas

    # Begin with the total shared out by area. All that is added to it sums to 0.
    design, gaps = signs * np.sqrt(weights)[:, None], (kept - dropped) * np.sqrt(weights)
    values = total * areas
    values += pattern * np.linalg.lstsq((design @ pattern)[:, None], gaps - design @ values, rcond=None)[0]
    values += kernel_correction(values, shown, weights, kept - dropped, prior)
    details = {"baseline": probe.baseline, "regions": len(areas), "exact": unseen_share(shown) == 0}
    return FrameMap(spread(labels, values), details)
