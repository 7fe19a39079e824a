"""The default `shap`: Shapley values of square cells, with the model calls spent where the evidence is.

1. If the model reads only a part of the frame, the cells cover only that part.
2. A first sample of coalitions finds the strongest cells, which are cut in four.
3. A second is drawn for KernelSHAP's regression.
4. The rest mostly keep strong cells together, and so tell apart cells of like value.

Each coalition is asked together with its complement. The difference of the two scores is linear in the Shapley values
where cells interact at most in pairs, however the coalitions were chosen. All samples give a first fit, to the
log-odds, which is scaled to add up to the change in probability. With few calls, each cell shares a little of its value
with its neighbours. As the budget grows that fades, and KernelSHAP's regression on the probabilities takes over.
"""

from __future__ import annotations

import cv2
import numpy as np
from scipy.spatial.distance import cdist

from gitool.contracts import Array
from gitool.explaining.grid import EDGE_CALLS, cells, find_window, quarter, share_across_edge
from gitool.explaining.regions import Probe, region_means
from gitool.explaining.regression import fit, kernel_correction, square_root
from gitool.explaining.sampling import FrameMap, coalitions

#: The shares of the calls for the first two samples, and the rounds in which the rest is spent.
FIRST, SECOND, ROUNDS = 0.25, 0.15, 3
#: A cell is cut in four if it stands out by this many times the mean. At most one in eight is.
STANDS_OUT = 3.5
#: How strongly the later coalitions follow the estimate so far, against noise of standard deviation 1.
GUIDANCE = 1.5
#: As shares of the window's side: how far apart cells are expected to be alike, and how far a feature sees.
ALIKE, REACH = 0.4, 0.25
#: The prior variance that a cell does not share with its neighbours.
OWN = 0.3
#: How far a cell's value is shared when calls are few, as a share of its side.
SHARING = 0.42
#: Effects add up if a linear model leaves no more than this share of the scores' spread.
ADDITIVE = 0.03
#: Class activation maps are reduced to at most this many positions each way.
POSITIONS = 7


def estimate(probe: Probe, calls: int, rng: np.random.Generator) -> FrameMap:
    limit = probe.calls + calls - EDGE_CALLS
    total, window = probe.probability - probe.baseline, find_window(probe)
    pairs = (limit - probe.calls) // 2
    labels, side = cells(window, most=64 if pairs < 500 else 256)
    survey = _Survey(probe, labels, window)
    survey.ask(_any_size(rng.random((round(FIRST * pairs), survey.count)), rng))
    survey.move_to(*quarter(labels, survey.strongest(), side))

    shown, weights = coalitions(survey.count, round(SECOND * pairs), rng)
    gaps = survey.ask(shown)
    for rounds_left in range(ROUNDS, 0, -1):
        survey.ask(survey.guided((limit - probe.calls) // 2 // rounds_left, rng))

    pattern, plenty = survey.fit(), min(len(shown) / (2 * survey.count), 1) ** 2
    values = survey.additive_fit()
    if values is None:
        values = survey.in_scores(plenty * pattern + (1 - plenty) * survey.shared(pattern))
    values = _adding_up(values, total, survey.areas)
    values += plenty * kernel_correction(values, shown, weights, gaps, survey.prior)
    details = {"baseline": probe.baseline, "regions": survey.count, "exact": False}
    return FrameMap(share_across_edge(probe, survey.labels, values), details)


def _adding_up(values: Array, total: float, areas: Array) -> Array:
    """What is missing from the total goes to the cells in proportion to their size, so that their order stays, and a
    cell with no effect keeps none. Much is missing where any part of a large finding convinces the model."""
    sizes = np.abs(values)
    values = values + sizes * np.clip((total - values.sum()) / (sizes.sum() or 1), -0.5, 0.5)
    missing = total - values.sum()
    towards = values * np.sign(missing)
    low = np.quantile(towards[areas > 0] / areas[areas > 0], 0.25)
    shares = (towards - min(low, 0) * areas).clip(min=0)  # so that a few cells never get it all by chance
    return values + missing * (shares / shares.sum() if shares.any() else areas)


def _any_size(preferences: Array, rng: np.random.Generator) -> Array:
    """For each row, a coalition of its most preferred cells, with every size as likely."""
    ranks = np.argsort(np.argsort(-preferences, axis=1), axis=1)
    return ranks < rng.integers(1, ranks.shape[1], (len(ranks), 1))


class _Survey:
    """The pairs of coalitions that were asked so far, and the linear model of their log-odds."""

    def __init__(self, probe: Probe, labels: Array, window: Array) -> None:
        self._probe, self._window = probe, window
        self._shown = np.zeros((0, labels.max() + 1), bool)
        self._map_gaps: list[Array] = []
        self._gaps: list[float] = []
        self._link_gaps: list[float] = []
        self.move_to(labels, np.arange(labels.max() + 1))

    def move_to(self, labels: Array, parents: Array) -> None:
        """Go on with finer cells, each of which was so far shown together with its parent."""
        self.labels, self.count, self._shown = labels, len(parents), self._shown[:, parents]
        places: Array = (np.indices(labels.shape) + 0.5) / len(labels)
        self._centres = np.stack([region_means(labels, axis) for axis in places], 1)
        inside = np.bincount(labels.ravel(), self._window.ravel())
        self._inside = inside > 0
        self.areas = np.where(self._inside, inside / inside.sum(), 0)
        self._distances = cdist(self._centres, self._centres) / np.sqrt(self._window.mean())
        self.prior = np.outer(self.areas, self.areas) * np.exp(-self._distances / ALIKE)
        self.prior += np.diag(OWN * self.areas.max() * np.where(self._inside, self.areas, 0.1 * self.areas.max()))

    def ask(self, shown: Array) -> Array:
        """The score for each coalition, less that for its complement."""
        scores, maps = self._probe.observe(self.labels, np.concatenate([shown, ~shown]))
        self._shown = np.concatenate([self._shown, shown])
        self._link_gaps.extend(np.subtract(*np.split(self._probe.link(scores), 2)))
        if maps:
            self._map_gaps.extend(np.subtract(*np.split(np.stack([_reduced(own) for own in maps]), 2)))
        self._gaps.extend(gaps := np.subtract(*np.split(scores, 2)))
        return gaps

    def fit(self) -> Array:
        """Each cell's effect on the log-odds."""
        signs, gaps, root = 2.0 * self._shown - 1, np.array(self._link_gaps), square_root(self.prior)
        values = self._from_maps(signs, gaps, root) if self._map_gaps else np.zeros(self.count)
        return values + fit(signs, gaps - signs @ values, root)

    def _from_maps(self, signs: Array, gaps: Array, root: Array) -> Array:
        """The logits are the means of the class activation maps, so a cell's effects on all positions add up to its
        value. A position depends mostly on the cells near it, so each call tells far more than by its score alone."""
        maps = np.array(self._map_gaps, float)
        # The mixture of logits that gives this target's log-odds, whatever the task and its calibration.
        mixture = np.linalg.lstsq(maps.sum(axis=(2, 3)), gaps, rcond=1e-2)[0]
        shares = np.einsum("nkij,k->nij", maps, mixture)
        positions = (np.indices(shares.shape[1:]).reshape(2, -1).T + 0.5) / shares.shape[1:]
        nearness = np.exp(-cdist(positions, self._centres) / REACH)
        answers = shares.reshape(len(shares), -1).T
        return np.sum(
            [near * fit(signs * near, own, root) for near, own in zip(nearness, answers, strict=True)], axis=0
        )

    def additive_fit(self) -> Array | None:
        """Each cell's effect on the score itself, if those effects simply add up, as they do for an area or a size."""
        signs, gaps = 2.0 * self._shown - 1, np.array(self._gaps)
        values = fit(signs, gaps, square_root(self.prior))
        return values if np.linalg.norm(gaps - signs @ values) <= ADDITIVE * np.linalg.norm(gaps) else None

    def in_scores(self, pattern: Array) -> Array:
        """Effects on the log-odds, scaled to predict the scores best. Where those barely move, the pattern stays."""
        predicted = (2.0 * self._shown - 1) @ pattern
        return pattern * max(predicted @ self._gaps / (predicted @ predicted or 1), 1e-6)

    def shared(self, values: Array) -> Array:
        """The values, with each cell's density moved a little towards its neighbours'."""
        sides = np.sqrt(self.areas).clip(1e-6)[:, None]
        weights = np.exp(-((self._distances / sides / SHARING) ** 2) / 2) * self._inside
        mean_density = weights @ values / (weights @ self.areas).clip(1e-12)
        return np.where(self._inside, mean_density * self.areas, values)

    def _contrast(self) -> Array:
        """How far each cell's value for its area is from the usual one."""
        density = np.divide(self.fit(), self.areas, out=np.zeros(self.count), where=self._inside)
        return density - np.median(density)

    def strongest(self) -> Array:
        strength = np.abs(self._contrast()) * self._inside
        best = np.argsort(-strength)[: self.count // 8]
        return best[strength[best] > STANDS_OUT * strength.mean()]

    def guided(self, pairs: int, rng: np.random.Generator) -> Array:
        """Coalitions of the cells that seem best, by the estimate so far plus smooth noise."""
        contrast = self._contrast()
        noise = rng.normal(size=(pairs, self.count)) @ square_root(np.exp(-self._distances / 0.3)).T
        return _any_size(GUIDANCE * contrast / (contrast.std() or 1) + noise, rng)


def _reduced(maps: Array) -> Array:
    height, width = (min(side, POSITIONS) for side in maps.shape[1:])
    return np.stack([cv2.resize(own, (width, height), interpolation=cv2.INTER_AREA) for own in maps])
