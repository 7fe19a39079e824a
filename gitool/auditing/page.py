"""An audit's report, with a picture of each thing that it found."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path

import numpy as np

from gitool.auditing.checks import members
from gitool.auditing.findings import Audit
from gitool.auditing.shortcuts import probed_frames
from gitool.auditing.survey import CELLS
from gitool.contracts import Block, Boxes, Chart, Gallery, Mask, Picture, Section, Table
from gitool.data.boxes import box_array
from gitool.data.images import read_image, resize, shrink
from gitool.data.masks import read_mask
from gitool.data.true_masks import true_mask
from gitool.errors import InputError
from gitool.report.figures import COLOURS, new_figure
from gitool.report.overlays import draw
from gitool.report.page import write_report

#: The page shows this many sets of frames, frames of a set, and rows of a list. audit.json has them all.
SETS, FRAMES, ROWS = 8, 7, 30
WIDTH = 130


def write_audit(audit: Audit, citation: str, shareable: bool) -> None:
    """Write report.html. A shareable one has no frames, paths or ids."""
    samples = audit.listing.samples
    sections = [Section("Summary", audit.summary())]
    if not shareable:
        sections += [
            Section("Data", [*audit.listing.notes, *_sources(audit)]),
            Section("Outlines", list(_outlines(audit))),
            Section("Near-copies", _sets(audit, audit.copies, lambda i: "")),
            Section("Conflicting labels", _sets(audit, audit.conflicts, lambda i: samples[i].label or "")),
            Section("Overlap", list(_overlaps(audit))),
            Section("Frames with no tissue", _without_tissue(audit)),
            Section("Unreadable files", _rows(["Problem"], [[error] for error in audit.survey.errors])),
            Section("Masks and boxes", _misfits(audit)),
        ]
    sections.append(Section("Clusters", [b for b in _clusters(audit) if not (shareable and isinstance(b, Gallery))]))
    sections.append(Section("Credit and terms", [text for text in (citation, audit.listing.terms) if text]))
    subtitle = "Probes are cross-validated over five grouped folds. Intervals are 95%, and resample whole groups."
    mark = "synthetic data" if audit.listing.synthetic else ""
    write_report(audit.out / "report.html", f"Audit of {audit.name}", sections, subtitle, mark)


def _picture(audit: Audit, index: int, note: str) -> Picture:
    return Picture(
        shrink(read_image(audit.listing.samples[index].path), 2 * WIDTH), f"{note}\n{audit.path(index)}".strip()
    )


def _sets(audit: Audit, sets: Sequence[list[int]], note: Callable[[int], str]) -> list[Block]:
    """A row of pictures for each of the first sets: a frame with each note, then others from end to end."""
    blocks: list[Block] = [f"The largest {SETS} of {len(sets):,} sets. audit.json lists them."] * (len(sets) > SETS)
    for frames in sets[:SETS]:
        spread = [frames[i] for i in np.linspace(0, len(frames) - 1, FRAMES).round().astype(int)]
        shown = sorted(list(dict.fromkeys([*{note(i): i for i in frames}.values(), *spread]))[:FRAMES])
        blocks.append(Gallery([_picture(audit, i, note(i)) for i in shown], f"{len(frames):,} frames", WIDTH))
    return blocks


def _without_tissue(audit: Audit) -> list[Block]:
    frames = audit.without_tissue()
    caption = f"{len(frames):,} frames. audit.json lists them."
    return [Gallery([_picture(audit, i, "") for i in frames[:FRAMES]], caption, WIDTH)] if frames else []


def _rows(header: Sequence[str], rows: Sequence[Sequence[object]]) -> list[Block]:
    caption = f"The first {ROWS} of {len(rows):,}. audit.json has them all." * (len(rows) > ROWS)
    return [Table(header, rows[:ROWS], caption)] if rows else []


def _sources(audit: Audit) -> list[Block]:
    samples, classes = audit.listing.samples, audit.listing.classes
    rows = [
        [samples[own[0]].source, len(own), *(sum(samples[i].label == name for i in own) for name in classes)]
        for own in members([sample.source for sample in samples])
    ]
    return _rows(["Source", "Frames", *classes], rows)


def _outlines(audit: Audit) -> Iterator[Block]:
    if not audit.shortcuts:
        return
    frames = probed_frames(audit.listing.samples, audit.survey)
    surround = audit.survey.details("surround", frames)
    if not np.ptp(surround["outline"], axis=0).any():
        return
    labels = np.array([audit.listing.samples[i].label for i in frames])
    captions = {
        "outline": "The mean outline of each class in the files. They should look the same.",
        "margins": "The mean of what lies outside the picture, brightened eight times.",
    }
    for (part, caption), gain in zip(captions.items(), (1, 8), strict=True):
        means = {name: surround[part][labels == name].mean(axis=0) for name in np.unique(labels).tolist()}
        cell = np.ones((2 * WIDTH // CELLS,) * 2)
        pictures = [Picture(np.kron(mean * gain, cell).clip(0, 255).astype(np.uint8), n) for n, mean in means.items()]
        yield Gallery(pictures[:ROWS], caption, WIDTH)


def _overlaps(audit: Audit) -> Iterator[Block]:
    samples = audit.listing.samples
    for overlap in audit.overlaps:

        def part(index: int, between: str = overlap.between) -> str:
            fold = samples[index].fold
            return samples[index].split or "train" if between == "split" else f"fold {fold}"

        if overlap.by == "duplicate":
            yield from _sets(audit, overlap.shared, part)
        else:
            rows = [[samples[g[0]].group, len(g), ", ".join(sorted(set(map(part, g))))] for g in overlap.shared]
            yield from _rows(["Patient or video", "Frames", "In"], rows)


def _misfits(audit: Audit) -> list[Block]:
    galleries = [
        Gallery([_annotated(audit, index) for index in frames[:FRAMES]], f"{problem.capitalize()}.", WIDTH)
        for problem, frames in audit.misfit_frames().items()
    ]
    rows = [
        [audit.path(misfit.frame), misfit.problem, misfit.detail, audit.file_of(misfit) or ""]
        for misfit in audit.misfits
    ]
    return [*galleries, *_rows(["Frame", "Problem", "Detail", "File of boxes"], rows)]


def _annotated(audit: Audit, index: int) -> Picture:
    sample = audit.listing.samples[index]
    image, mask, truth = read_image(sample.path), None, box_array(sample.boxes or (), ())
    with suppress(InputError):
        if isinstance(sample.mask, Path):  # it is shown even at the wrong size
            mask = resize(read_mask(sample.mask).astype(np.uint8), *image.shape[:2])
        elif isinstance(sample.mask, Mask):
            mask = true_mask(sample, image.shape).astype(np.uint8)
    boxes = Boxes(truth[:, :4].clip(0, max(image.shape)), np.full(len(truth), np.nan), np.zeros(len(truth), int))
    return Picture(shrink(draw(image, mask, boxes), 2 * WIDTH), audit.path(index))


def _clusters(audit: Audit) -> Iterator[Block]:
    from sklearn.metrics import adjusted_rand_score

    if (found := audit.colour_map) is None:
        return
    samples = [audit.listing.samples[i] for i in found.frames]
    colourings = {
        "cluster": [str(cluster + 1) for cluster in found.clusters],
        "label": [sample.label or "none" for sample in samples],
        "source": [sample.source or "none" for sample in samples],
    }
    colourings = {title: names for title, names in colourings.items() if title == "cluster" or len(set(names)) > 1}
    figure, panels = new_figure(min(4.6 * len(colourings), 10), 4.4, columns=len(colourings))
    for panel, (title, names) in zip(np.ravel(panels), colourings.items(), strict=True):
        sets = members(names)
        dots = [
            panel.scatter(*found.places[own].T, s=9, c=COLOURS[n % 8], marker="o^s"[n // 8 % 3], lw=0, alpha=0.7)
            for n, own in enumerate(sets)
        ]
        keys = sorted(zip([names[own[0]][:24] for own in sets[:24]], dots, strict=False), key=lambda key: key[0])
        style = {"loc": "upper center", "bbox_to_anchor": (0.5, -0.16), "ncols": 2, "frameon": False, "markerscale": 2}
        panel.legend([dot for _, dot in keys], [name for name, _ in keys], fontsize=8, **style)
        x, y = (f"Component {n} ({share:.0%})" for n, share in enumerate(found.variance, 1))
        panel.set(title=f"By {title}", xlabel=x, ylabel=y)
    matches = [
        f" Their adjusted Rand index with the {title} is {adjusted_rand_score(names, found.clusters):.2f}."
        for title, names in list(colourings.items())[1:]
    ]
    caption = f"Principal components of the colour histograms of {len(samples):,} frames, and k-means clusters."
    yield Chart("clusters", figure, caption + "".join(matches))
    pictures = [_picture(audit, index, f"Cluster {n}") for n, index in enumerate(found.typical, 1)]
    yield Gallery(pictures, "The most typical frame of each cluster.", WIDTH)
