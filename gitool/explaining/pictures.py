"""Drawing explanations: the strongest evidence outlined on the untouched frame, and a heat map beside it."""

from __future__ import annotations

import textwrap
from collections.abc import Mapping
from typing import TYPE_CHECKING

import cv2
import numpy as np

from gitool.contracts import Array, Explanation
from gitool.data.images import resize, shrink
from gitool.errors import InputError, suggest
from gitool.explaining.evidence import softened, strongest

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

#: Neither occurs in the gut. One is far lighter than the grey frame and one far darker, so colour-blind readers and
#: grey print keep them apart.
FOR, AGAINST = (40, 235, 255), (60, 0, 130)
UNRELIABLE = "Unreliable: this map did no better than a random one."
#: A panel's longer side, in inches, and in pixels at the usual resolution.
PANEL, PANEL_PIXELS = 2.9, 512


def check_colormap(name: str | None) -> None:
    from matplotlib import colormaps

    if name is not None and name not in colormaps:
        raise InputError(f"matplotlib has no colour map called '{name}'. {suggest(name, colormaps)[:200]}")


def heat_map(rgb: Array, explanation: Explanation, side: int = PANEL_PIXELS, colormap: str | None = None) -> Array:
    """The map over a faint grey copy of the image, at most `side` pixels each way."""
    grey = cv2.cvtColor(shrink(rgb, side), cv2.COLOR_RGB2GRAY) * 0.45 + 55
    strength = softened(explanation.values, *grey.shape)
    return _with_box(_tint(grey, strength, explanation.signed, colormap), rgb, explanation)


def outlined(rgb: Array, explanation: Explanation, side: int = PANEL_PIXELS) -> Array:
    """The image in its own colours, with a line round the strongest evidence. Its longer side becomes `side`."""
    height, width = (max(round(own * side / max(rgb.shape[:2])), 1) for own in rgb.shape[:2])
    picture = resize(rgb, height, width).copy()
    areas = strongest(explanation.values, height, width).view(np.uint8)
    contours, thickness = cv2.findContours(areas, cv2.RETR_LIST, cv2.CHAIN_APPROX_SIMPLE)[0], max(side // 220, 1)
    for colour, own in (((0, 30, 50), 2 * thickness), (FOR, thickness)):
        cv2.drawContours(picture, contours, -1, colour, own, cv2.LINE_AA)
    return _with_box(picture, rgb, explanation)


def explanation_figure(
    rgb: Array, explanations: Mapping[str, Explanation], colormap: str | None = None, side: int = PANEL_PIXELS
) -> Figure:
    """The frame with the first map's evidence outlined, then each named map, and then the first one's sentence."""
    from gitool.report.figures import literal, new_figure

    (method, first), *others = explanations.items()
    columns = 1 + len(explanations) if len(explanations) < 4 else 3
    rows = -(-(1 + len(explanations)) // columns)
    sentence = textwrap.fill(first.details.get("sentence", ""), 36 * columns, max_lines=3)
    height = PANEL * np.clip(rgb.shape[0] / rgb.shape[1], 0.3, 1.3) + 0.95
    figure, _ = new_figure((PANEL + 0.15) * columns, height * rows + 0.2 * len(sentence.splitlines()), rows, columns)
    original, *panels = figure.axes
    for panel in figure.axes:
        panel.set_axis_off()
    original.imshow(outlined(rgb, first, side), interpolation="none")
    target = textwrap.fill(first.target, 34, max_lines=2)
    original.set_title(f"Strongest evidence{f' ({method})' if others else ''}\n{target}", fontsize=10)
    for panel, (name, explanation) in zip(panels, explanations.items(), strict=False):
        panel.imshow(heat_map(rgb, explanation, side, colormap), interpolation="bilinear")
        panel.set_title(f"{name}\n{score_text(explanation)}", fontsize=10)
        _add_scale(panel, explanation, colormap)
        if explanation.details.get("reliable") is False:
            _add_warning(panel)
    if first.details.get("reliable") is False:
        _add_warning(original)
    figure.supxlabel(sentence, fontsize=10)
    return literal(figure)


def score_text(explanation: Explanation) -> str:
    if explanation.is_probability:
        return f"probability {explanation.probability:.2f}"
    return f"predicted {explanation.probability:.3g}"


def _tint(grey: Array, strength: Array, signed: bool, colormap: str | None) -> Array:
    """Colour a grey picture by strengths from -1 to 1."""
    opacity: Array | float
    if colormap is None:
        colour, opacity = np.array([AGAINST, FOR])[(strength > 0).view(np.uint8)], 0.92 * np.abs(strength)[..., None]
    else:
        from matplotlib import colormaps

        colour, opacity = 255 * colormaps[colormap]((strength + 1) / 2 if signed else strength)[..., :3], 0.7
    return np.rint(grey[..., None] * (1 - opacity) + colour * opacity).astype(np.uint8)


def _with_box(picture: Array, rgb: Array, explanation: Explanation) -> Array:
    if box := explanation.details.get("box"):
        x0, y0, x1, y1 = (round(value * picture.shape[1] / rgb.shape[1]) for value in box)
        cv2.rectangle(picture, (x0, y0), (x1, y1), (255, 255, 255), max(1, picture.shape[1] // 250))
    return picture


def _add_scale(panel: Axes, explanation: Explanation, colormap: str | None) -> None:
    """A colour bar in words, since each map is scaled to its own strongest value."""
    ticks = {-1: "against", 0: "no effect", 1: "for"} if explanation.signed else {0: "weak", 1: "strongest"}
    bar = panel.inset_axes((0.1, -0.07, 0.8, 0.04))
    strength = np.linspace(min(ticks), 1, 255)[None]
    colours = _tint(np.full(strength.shape, 110), strength, explanation.signed, colormap)
    bar.imshow(colours, extent=(min(ticks), 1, 0, 1), aspect="auto")
    bar.set_xticks(list(ticks), list(ticks.values()), fontsize=9)
    bar.set_yticks([])


def _add_warning(panel: Axes) -> None:
    box = {"facecolor": "white", "edgecolor": "black", "pad": 3}
    words = textwrap.fill(UNRELIABLE, 30)
    panel.text(0.5, 0.96, words, transform=panel.transAxes, ha="center", va="top", fontsize=9, weight="bold", bbox=box)
