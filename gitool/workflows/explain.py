"""Explain frames, score each map, and write the pictures, arrays and facts."""

from __future__ import annotations

import json
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import count
from pathlib import Path, PurePosixPath
from typing import Any

import numpy as np

from gitool.contracts import Array, Explainer, Explanation
from gitool.data.inputs import Source, announce, survey_inputs
from gitool.errors import AbsentTargetError, InputError
from gitool.explaining.evidence import assess
from gitool.explaining.gallery import ExplanationGallery
from gitool.explaining.pictures import PANEL, PANEL_PIXELS, check_colormap, explanation_figure
from gitool.explaining.targets import name_target, top_targets
from gitool.files import atomic, keep_out, output_folder, write_json
from gitool.inference.loading import find_run, load
from gitool.progress import log, track
from gitool.report.page import DPI

FORMATS = ("png", "pdf", "svg")


@dataclass
class Explained:
    run: Path
    #: What each JSON file holds.
    records: list[dict[str, Any]] = field(default_factory=list)
    failures: list[str] = field(default_factory=list)
    gallery: Path | None = None
    #: A line for each kind of file that was not read.
    passed_over: list[str] = field(default_factory=list)


def explain(
    inputs: Sequence[Path],
    methods: Sequence[Explainer],
    *,
    run: Path | None = None,
    out: Path = Path("explanations"),
    target: str | None = None,
    top: int = 1,
    seed: int = 0,
    every: float = 1.0,
    format: str = "png",
    dpi: int = DPI,
    colormap: str | None = None,
    device: str = "cpu",
) -> Explained:
    """Explain `target`, or each frame's `top` predictions. Of a video, one frame is taken `every` so many seconds."""
    style, found = _Style(format.lower().lstrip("."), dpi, colormap), announce(survey_inputs(inputs))
    sources = found.sources
    _refuse_data(out, inputs)
    done = Explained(find_run(run), passed_over=list(found.passed_over))
    predictor = load(done.run, device=device)
    target = None if target is None else name_target(predictor, target)
    explainers, gallery = {method.use: method.build() for method in methods}, ExplanationGallery(colormap)
    names, seen = _Names(out, sources, list(explainers)), 0
    for source, facts, rgb in _frames(sources, every, done.failures):
        label = source.name + (f", frame {facts['frame']}" if source.is_video else "")
        try:
            stem = names.claim(source, facts.get("frame"))
            for rank, name in enumerate([target] if target else top_targets(predictor, rgb, top), 1):
                maps = {method: explainer(predictor, rgb, name, seed) for method, explainer in explainers.items()}
                maps = {method: assess(predictor, rgb, own, seed) for method, own in maps.items()}
                ending = f".top{rank}" if rank > 1 else ""
                for method in methods:
                    record = {**facts, "run": done.run, "method": method.use, "options": method.spec(), "seed": seed}
                    done.records.append(
                        _write(out, f"{stem}.{method.use}{ending}", rgb, maps[method.use], record, style)
                    )
                if len(maps) > 1:
                    style.draw(out / f"{stem}.side-by-side{ending}.{style.format}", rgb, maps)
                gallery.add(label, rgb, maps)
            seen += 1
        except AbsentTargetError as error:
            done.failures.append(f"{label}: {error}")
            log.warning("%s", done.failures[-1])
    if seen > 1 or (seen and any(path.is_dir() for path in inputs)):
        done.gallery = out / "gallery.html"
        gallery.write(done.gallery, f"From the run {done.run.name}.", done.failures)
    return done


def _refuse_data(out: Path, inputs: Sequence[Path]) -> None:
    """Nothing goes under a folder of frames, or next to a lone frame. A folder next to a lone frame is fine."""
    keep_out(out, [path for path in inputs if path.is_dir()])
    keep_out(out, [path.parent for path in inputs if path.is_file() and path.parent.resolve() == out.resolve()])
    if out.is_file():
        raise InputError(f"{out} is a file, and explanations go into a folder. Choose another --out.")


def _frames(
    sources: Sequence[Source], every: float, failures: list[str]
) -> Iterator[tuple[Source, dict[str, Any], Array]]:
    """Each frame to explain, and where it is from. A file that cannot be read is added to `failures`."""
    for source in track(sources, "Explaining"):
        due, origin = -np.inf, {"path": source.path.resolve()}
        try:
            frames = track(source.frames(), source.name, source.total) if source.is_video else source.frames()
            for index, seconds, rgb in frames:
                if seconds is None or seconds >= due:
                    due = (seconds or 0) + every - 1e-6
                    yield source, origin | ({"frame": index, "seconds": seconds} if source.is_video else {}), rgb
        except InputError as error:
            log.warning("%s", error)
            failures.append(str(error))


class _Names:
    """Gives each frame a stem that no other has, whether in this command or in what the folder already holds."""

    def __init__(self, out: Path, sources: Sequence[Source], methods: Sequence[str]) -> None:
        self._out, self._methods = out, methods
        self._stems = Counter(source.path.stem.casefold() for source in sources)
        self._taken: set[str] = set()

    def claim(self, source: Source, frame: int | None) -> str:
        stem = source.path.stem
        if self._stems[stem.casefold()] > 1:
            stem = "_".join([*(PurePosixPath(source.name).parent.parts or [source.path.resolve().parent.name]), stem])
        stem = stem.encode(errors="replace")[-200:].decode(errors="ignore")  # leave room for the endings
        stem += "" if frame is None else f"-{frame:06}"
        names = (stem if n == 1 else f"{stem}-{n}" for n in count(1))
        name = next(name for name in names if self._is_free(name, source))
        self._taken.add(name.casefold())
        return name

    def _is_free(self, name: str, source: Source) -> bool:
        records = (self._out / f"{name}.{method}.json" for method in self._methods)
        own = json.dumps(str(source.path.resolve())).encode()
        return name.casefold() not in self._taken and all(own in file.read_bytes() for file in records if file.exists())


@dataclass(frozen=True)
class _Style:
    format: str
    dpi: int
    colormap: str | None

    def __post_init__(self) -> None:
        if self.format not in FORMATS:
            raise InputError(f"Pictures cannot be written as '{self.format}'. Choose from {', '.join(FORMATS)}.")
        if not 30 <= self.dpi <= 1200:
            raise InputError(f"A resolution of {self.dpi} dpi is out of range. Choose from 30 to 1200.")
        check_colormap(self.colormap)

    def draw(self, path: Path, rgb: Array, maps: Mapping[str, Explanation]) -> None:
        figure = explanation_figure(rgb, maps, self.colormap, max(PANEL_PIXELS, round(PANEL * self.dpi)))
        with atomic(path) as file:
            figure.savefig(file, dpi=self.dpi, format=self.format)


def _write(
    out: Path, name: str, rgb: Array, explanation: Explanation, facts: dict[str, Any], style: _Style
) -> dict[str, Any]:
    files = {suffix: out / f"{name}.{suffix}" for suffix in (style.format, "npy", "json")}
    about = {"target": explanation.target, "probability": explanation.probability, "signed": explanation.signed}
    record = {**explanation.details, **facts, **about, "files": files}
    output_folder(out)
    style.draw(files[style.format], rgb, {facts["method"]: explanation})
    with atomic(files["npy"]) as file:
        np.save(file, explanation.values)
    write_json(files["json"], record)
    return record
