"""The page for many explanations: each target's mean map, and then the frames."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np

from gitool.contracts import Array, Block, Caution, Chart, Explanation, Gallery, Picture, Section
from gitool.data.images import resize
from gitool.explaining.pictures import UNRELIABLE, explanation_figure, heat_map, outlined, score_text
from gitool.report.page import write_report

#: The frames shown for each target. The means cover all of them.
SHOWN = 100
_SIDE = 224


@dataclass
class _Target:
    """Running sums of one target's images and maps, stretched to one size, and the first few frames."""

    count: int = 0
    image: Array = field(default_factory=lambda: np.zeros((_SIDE, _SIDE, 3)))
    maps: dict[str, Explanation] = field(default_factory=dict)
    rows: list[Block] = field(default_factory=list)

    def add(self, rgb: Array, explanations: Mapping[str, Explanation]) -> None:
        self.count += 1
        self.image += resize(rgb, _SIDE, _SIDE)
        for method, new in explanations.items():
            values = resize(new.values.astype(np.float32), _SIDE, _SIDE) * (new.values.size / _SIDE**2)
            old = self.maps.get(method) or Explanation(np.zeros(()), new.target, 0, new.signed, {}, new.is_probability)
            self.maps[method] = replace(old, values=old.values + values, probability=old.probability + new.probability)

    def chart(self, name: str, colormap: str | None) -> Chart:
        means = {
            f"mean {method}": replace(
                total, values=total.values / self.count, probability=total.probability / self.count
            )
            for method, total in self.maps.items()
        }
        figure = explanation_figure(np.rint(self.image / self.count).astype(np.uint8), means, colormap)
        figure.axes[0].set_title(f"Mean frame\n{next(iter(means.values())).target}", fontsize=10)
        return Chart(
            name, figure, f"Frames: {self.count}. A mean map shows where in the frame the model tends to look."
        )


class ExplanationGallery:
    def __init__(self, colormap: str | None = None) -> None:
        self._colormap = colormap
        self._targets: dict[str, _Target] = defaultdict(_Target)

    def add(self, name: str, rgb: Array, explanations: Mapping[str, Explanation]) -> None:
        """Take one frame's assessed maps of one target, by method."""
        first = next(iter(explanations.values()))
        target = self._targets[first.target]
        target.add(rgb, explanations)
        if target.count <= SHOWN:
            pictures = [Picture(outlined(rgb, first, 460), f"{name}\n{first.target}, {score_text(first)}")]
            pictures += [
                Picture(heat_map(rgb, e, 460, self._colormap), _note(key, e)) for key, e in explanations.items()
            ]
            target.rows.append(Gallery(pictures, first.details.get("sentence", ""), 230))

    def write(self, path: Path, subtitle: str, failures: Sequence[str]) -> None:
        colours = "Light blue speaks for the target and dark violet against it. " if self._colormap is None else ""
        key = f"The strongest evidence is outlined. {colours}Each map is scaled to its own strongest value."
        targets = sorted(self._targets.items())
        several = [target for _, target in targets if target.count > 1]
        means = [target.chart(f"mean-map-{number}", self._colormap) for number, target in enumerate(several, 1)]
        sections = [
            Section("Not explained", [*map(Caution, failures)]),
            Section("Key", [key]),
            Section("Mean maps", means),
        ]
        for name, target in targets:
            more = [f"These are the first {SHOWN} of {target.count} frames."] if target.count > SHOWN else []
            sections.append(Section(name, [*more, *target.rows]))
        write_report(path, "Explanations", sections, subtitle)


def _note(method: str, explanation: Explanation) -> str:
    if not explanation.details["reliable"]:
        return f"{method}\n{UNRELIABLE}"
    scores = explanation.details["faithfulness"]
    return f"{method}\n" + ", ".join(f"{key} {scores[key]:.2f}" for key in ("insertion", "deletion", "random"))
