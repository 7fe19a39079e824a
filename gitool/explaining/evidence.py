"""What a reader is told about a map: where its strongest evidence is, what that does, and whether to believe it."""

from __future__ import annotations

from dataclasses import replace

import cv2
import numpy as np

from gitool.contracts import Array, Explanation, Predictor
from gitool.data.field_of_view import find_field_of_view
from gitool.data.images import resize
from gitool.explaining.faithfulness.check import Check
from gitool.explaining.faithfulness.measures import share_outside
from gitool.explaining.regions import Probe

#: A map is drawn with its cells' edges softened over this share of the image's side.
SOFTENING = 0.025
#: The strongest evidence reaches this share of the map's peak, and covers this share of the image at most.
STRONG, MOST = 0.4, 0.25
#: An area with less than this share of the largest one's evidence is left out.
SPECK = 0.2
#: A smaller change than this, as a share of the score's scale, is not worth a reader's notice.
NOTICEABLE = 0.05
_SIDE = 256


def softened(values: Array, height: int, width: int) -> Array:
    """A map at any size, scaled so that its largest value either way is 1."""
    small = cv2.GaussianBlur(resize(values.astype(np.float32), _SIDE, _SIDE), (0, 0), SOFTENING * _SIDE)
    return cv2.resize(small / (np.abs(small).max() or 1), (width, height))


def strongest(values: Array, height: int, width: int) -> Array:
    """A boolean mask, of any size, of what speaks most for the target."""
    usual = softened(values, _SIDE, _SIDE)
    level = max(STRONG * usual.max(), np.quantile(usual, 1 - MOST), 0)
    areas = cv2.connectedComponents((usual > level).view(np.uint8))[1]
    weights = np.bincount(areas.ravel(), (usual * (areas > 0)).ravel())
    kept = ((weights > SPECK * weights.max())[areas]).view(np.uint8)
    near = cv2.resize(
        cv2.dilate(kept, np.ones((3, 3), np.uint8)), (width, height), interpolation=cv2.INTER_NEAREST_EXACT
    )
    return near.view(bool) & (softened(values, height, width) > level)


def assess(predictor: Predictor, rgb: Array, explanation: Explanation, seed: int = 0) -> Explanation:
    """The explanation with `faithfulness`, `reliable`, `evidence` and `sentence` among its details."""
    frame, mapping = predictor.frame(rgb)
    probe, details = Probe(predictor, frame, explanation.target), dict(explanation.details)
    if "reliable" not in details:
        details |= Check(probe, mapping, seed)(explanation.values)
    outside = share_outside(explanation.values, find_field_of_view(rgb))
    details["faithfulness"] = {**details["faithfulness"], "outside_field_of_view": outside}

    areas = strongest(explanation.values, *rgb.shape[:2])
    hidden, alone = probe.ask(mapping.warp(areas).view(np.uint8), np.array([[True, False], [False, True]])).tolist()
    details["evidence"] = {"area": float(areas.mean()), "hidden": hidden, "alone": alone}
    details["sentence"] = _sentence(probe, hidden, alone) if areas.any() else f"Nothing speaks for {probe.name}."
    return replace(explanation, details=details, is_probability=probe.target.is_probability)


def _sentence(probe: Probe, hidden: float, alone: float) -> str:
    whole, is_probability = probe.probability, probe.target.is_probability
    subject = f"the probability of {probe.name}" if is_probability else f"the predicted {probe.name}"
    spec, scale = (".2f", 1.0) if is_probability else (".3g", max(abs(whole), abs(probe.baseline)))
    if whole - hidden > NOTICEABLE * scale:
        return f"These areas raise {subject} from {hidden:{spec}} to {whole:{spec}}."
    if alone - probe.baseline > NOTICEABLE * scale:
        return (
            f"Shown alone, these areas raise {subject} from {probe.baseline:{spec}} to {alone:{spec}}. "
            f"The rest of the frame gives {hidden:{spec}} without them."
        )
    return f"These areas barely matter: {subject} is {whole:{spec}} with them, and {hidden:{spec}} without."
