"""Square cells, which are small where the evidence is.

Networks take a curved patch of fill for an object, and a square one on their own lattice far less. So maps of cells
predict a model's answers much better than maps of regions that follow colours.
"""

from __future__ import annotations

import numpy as np

from gitool.contracts import Array
from gitool.data.field_of_view import find_field_of_view
from gitool.explaining.regions import Probe, region_means, spread

#: The finest cells, and the edges of a window, lie on a lattice with this many steps each way.
LATTICE = 64
#: What lies outside a window may account for this share of the prediction at most.
NEGLIGIBLE = 0.02
#: What `share_across_edge` costs at most.
EDGE_CALLS = 4
#: One side of a cell gets at most this many times its share of the area, or slivers would outshine all else.
SLIVER = 2.5


def lattice(side: int) -> Array:
    """(2, S, S): the row and column of the lattice in which each pixel lies."""
    return np.indices((side, side)) * LATTICE // side


def find_window(probe: Probe) -> Array:
    """The smallest rectangle outside which the model reads nothing, as a boolean (S, S). It is often the whole frame.

    Each margin is widened by bisection for as long as the outside makes no difference, either when it is all that is
    hidden or when it is all that is shown. That takes 4 to 8 calls if the model reads the whole frame, and 56 at most.
    """
    rows, columns = lattice(len(probe.frame))
    whole, empty = probe.link(np.array([probe.probability, probe.baseline]))

    def suffices(window: Array) -> bool:
        return all(
            abs(probe.link(probe.ask(window.astype(np.uint8), np.array([[not inside, inside]])))[0] - expected)
            < NEGLIGIBLE * abs(whole - empty)
            for inside, expected in ((True, whole), (False, empty))
        )

    window = np.ones(rows.shape, bool)
    for depth in (rows, LATTICE - 1 - rows, columns, LATTICE - 1 - columns):
        safe, unsafe = LATTICE // 8, LATTICE
        if not suffices(window & (depth >= safe)):
            continue
        while unsafe - safe > 1:
            middle = (safe + unsafe) // 2
            safe, unsafe = (middle, unsafe) if suffices(window & (depth >= middle)) else (safe, middle)
        window &= depth >= safe
    return window if window.mean() <= 0.5 else np.ones_like(window)


def cells(window: Array, most: int) -> tuple[Array, int]:
    """Labels for the smallest cells that cover a window with `most` or fewer, and their side in steps of the lattice.

    All that is outside the window is one more region.
    """
    rows, columns = lattice(len(window))
    side = 1
    while len(np.unique((numbers := rows // side * LATTICE + columns // side)[window])) > most:
        side *= 2
    return renumber(np.where(window, numbers, -1)), side


def quarter(labels: Array, chosen: Array, side: int) -> tuple[Array, Array]:
    """New labels in which the `chosen` cells, of that side, are cut in four; and the old label of each new one."""
    rows, columns = lattice(len(labels)) // max(side // 2, 1) % 2
    finer = renumber(4 * labels + np.isin(labels, chosen) * (2 * rows + columns))
    parents = np.empty(finer.max() + 1, int)
    parents[finer] = labels
    return finer, parents


def share_across_edge(probe: Probe, labels: Array, values: Array) -> Array:
    """Each cell's value, shared among its pixels.

    In cells that the edge of the endoscope's picture crosses, the picture and the black surround get their shares by
    what each side of all those cells does to the score. A model that reads the surround is then seen to.
    """
    outside = ~find_field_of_view(probe.frame)
    area = region_means(labels, outside)
    crossed, share = ((area > 0) & (area < 1))[labels], area
    if crossed.any():
        sides, shown = crossed * (1 + outside), np.eye(3, dtype=bool)[1:]
        alone, without = np.split(probe.link(probe.ask(sides, np.r_[shown, ~shown])), 2)
        whole, empty = probe.link(np.array([probe.probability, probe.baseline]))
        picture, surround = np.abs(whole - without + alone - empty) / np.bincount(sides.ravel())[1:] + 1e-12
        share = surround * area / (surround * area + picture * (1 - area))
        share = share.clip(1 - SLIVER * (1 - area), SLIVER * area)
    densities = np.where(outside, (share / area.clip(1e-9))[labels], ((1 - share) / (1 - area).clip(1e-9))[labels])
    return densities * spread(labels, values)


def renumber(labels: Array) -> Array:
    return np.unique(labels, return_inverse=True)[1].reshape(labels.shape)
