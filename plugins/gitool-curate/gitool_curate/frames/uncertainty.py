"""How unsure a trained model is of a frame."""

from collections.abc import Callable
from pathlib import Path

import numpy as np

from gitool import Array, InputError, Predictions, load


def load_uncertainty(run: Path) -> Callable[[Array], float]:
    """A function from a frame to how unsure the run's model is of it. A run that cannot say is refused at once."""
    model = load(run)
    if uncertainty(model.predict([np.zeros((64, 64, 3), np.uint8)])) is None:
        raise InputError(f"{run}: its model gives no probabilities. Give a run that predicts classes, masks or boxes.")
    return lambda rgb: uncertainty(model.predict([rgb])) or 0.0


def uncertainty(answer: Predictions) -> float | None:
    """From 0 to 1, where 1 is a tie: between the two likeliest classes, or between yes and no for any finding."""
    if answer.probabilities is not None and answer.present is None and len(answer.classes) > 1:
        second, first = np.sort(answer.probabilities[0])[-2:]
        return float(1 - (first - second))
    if answer.probabilities is not None:
        scores = answer.probabilities[0]
    elif answer.mask_scores is not None:
        scores = answer.mask_scores[0]
    elif answer.all_boxes is not None:
        scores = answer.all_boxes[0].scores
    else:
        return None
    return float(np.max(1 - np.abs(2 * scores - 1), initial=0))
