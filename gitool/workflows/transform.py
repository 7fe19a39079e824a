"""Applying fixed transforms to files."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from fractions import Fraction
from functools import partial
from itertools import chain, groupby
from pathlib import Path

import numpy as np

from gitool.contracts import Array, FixedTransform, Options
from gitool.data.images import SUFFIXES, resize, write_image
from gitool.data.inputs import VIDEO_SUFFIXES, Inputs, Source, survey_inputs
from gitool.errors import InputError, suggest
from gitool.files import digest_or_name, keep_out
from gitool.inference.preprocess import Preprocess
from gitool.parallel import threaded
from gitool.progress import log, track
from gitool.recipe import Transforms, merge, parse_overrides, validate
from gitool.registry import registry
from gitool.workflows.transform_journal import TransformJournal


@dataclass(frozen=True)
class Converted:
    """What became of one input: its output and frame count, or else the reason that nothing was written."""

    path: Path
    out: Path | None = None
    frames: int = 0
    error: str | None = None


@dataclass(frozen=True)
class Transformed:
    files: list[Converted]
    #: A line for each kind of file in the input folders that was not read.
    passed_over: list[str]
    cautions: list[str]


class _Chain(Options):
    transforms: Transforms


def choose_transforms(names: Sequence[str], overrides: Sequence[str] = ()) -> Sequence[FixedTransform]:
    """The named transforms. An override is `option=value`, or `name.option=value` where several have that option."""
    classes = [registry().find(FixedTransform, name) for name in names]
    specs = [{"use": name} for name in names]
    for key, value in parse_overrides(overrides).items():
        named = [index for index, cls in enumerate(classes) if cls.use == key and isinstance(value, dict)]
        owners = named or [index for index, cls in enumerate(classes) if key in cls.model_fields]
        if not owners:
            options = [option for cls in classes for option in cls.model_fields]
            raise InputError(f"'{key}' is not an option of {' or '.join(names)}. {suggest(key, options)}")
        if len(owners) > 1 and not named:
            raise InputError(f"Several transforms have '{key}'. Say which, as in {classes[owners[0]].use}.{key}=...")
        for index in owners:
            specs[index] = merge(specs[index], value if named else {key: value})
    chosen = [validate(FixedTransform, spec, name) for name, spec in zip(names, specs, strict=True)]
    return validate(_Chain, {"transforms": chosen}).transforms


def transform_files(
    inputs: Sequence[Path],
    transforms: Sequence[FixedTransform],
    out: Path,
    *,
    preview: bool = False,
    png: bool = False,
    overwrite: bool = False,
) -> Transformed:
    """Write each input's result under `out`. A file that cannot be read is reported, and the rest go on.

    The same call goes on with a job that was interrupted.
    """
    given = {path: survey_inputs([path]) for path in inputs}
    targets = _plan(given, out, png)
    journal = TransformJournal(out, targets, [[own.spec(digest_or_name) for own in transforms], preview])
    if not (overwrite or journal.is_begun):
        for target in filter(Path.exists, targets.values()):
            raise InputError(f"{target} exists. Choose another --out, or add --overwrite.")
    preprocess = Preprocess(transforms)
    if not preview and any(target.suffix.lower().startswith(".j") for target in targets.values()):
        log.info("JPEG changes pixel values a little. Where they must be exact, as for codes, add --png.")

    def draw(rgb: Array) -> Array:
        panels = _panels(preprocess(rgb))
        if preview:
            height = panels[0].shape[0]
            panels.insert(0, resize(rgb, height, max(1, round(rgb.shape[1] * height / rgb.shape[0]))))
        return panels[0] if len(panels) == 1 else np.hstack(panels)

    def reshaped(video: Source) -> bool:
        """Whether geometry gives its frames another shape, and so square pixels."""
        first = next(iter(video.frames()), None) if preprocess.geometry else None
        return first is not None and preprocess.frame(first[2]).image.shape != first[2].shape

    convert = partial(_convert, draw=draw, reshaped=reshaped)
    jobs = [(source, target) for source, target in targets.items() if target not in journal.done]
    runs = groupby(jobs, lambda job: job[0].is_video)  # images share the cores, and a video takes them all
    results = (map(convert, own) if is_video else threaded(convert, own) for is_video, own in runs)
    done = {
        target: Converted(s.path, target, journal.done[target])
        for s, target in targets.items()
        if target in journal.done
    }
    with journal.writing() as record:
        for item, (_, target) in zip(track(chain.from_iterable(results), "Transforming", len(jobs)), jobs, strict=True):
            done[target] = item
            if item.out:
                record(target, item.frames)
    files = [done[target] for target in targets.values()]
    passed_over = [line for found in given.values() for line in found.passed_over]
    return Transformed(files, passed_over, [caution for source in targets for caution in source.cautions])


def _panels(picture: Array) -> list[Array]:
    """Any number of channels as RGB pictures: one for every three, and a grey one for each that is left."""
    whole = picture.shape[2] // 3 * 3
    colour = [picture[..., start : start + 3] for start in range(0, whole, 3)]
    return colour + [picture[..., [index] * 3] for index in range(whole, picture.shape[2])]


def _convert(job: tuple[Source, Path], draw: Callable[[Array], Array], reshaped: Callable[[Source], bool]) -> Converted:
    source, target = job
    try:
        if not source.is_video:
            ((_, _, rgb),) = source.frames()
            write_image(target, draw(rgb))
            return Converted(source.path, target, 1)
        if source.kind == "image":
            from gitool.data.tiff import write_pages

            pages = source.total or 1
            write_pages(target, (draw(rgb) for _, _, rgb in track(source.frames(), source.name, pages)), pages)
            return Converted(source.path, target, pages)
        from gitool.data.video import write_video

        clip, count = source.clip(), 0
        with write_video(target, replace(clip, aspect=Fraction(1)) if reshaped(source) else clip) as write:
            drawn = threaded(lambda batch: [(draw(rgb), seconds) for seconds, rgb in batch], _batches(source))
            for picture, seconds in track(chain.from_iterable(drawn), source.name, source.total):
                write(picture, seconds)
                count += 1
        return Converted(source.path, target, count)
    except InputError as error:
        return Converted(source.path, error=str(error))


def _batches(source: Source) -> Iterator[list[tuple[float | None, Array]]]:
    """About a megapixel at a time: handing a small frame to a thread costs more than transforming it."""
    batch = []
    for _, seconds, rgb in source.frames():
        batch.append((seconds, rgb))
        if len(batch) * rgb.size >= 3_000_000:
            yield batch
            batch = []
    yield batch


def _plan(inputs: Mapping[Path, Inputs], out: Path, png: bool) -> dict[Source, Path]:
    """Where each input goes. Nothing is written unless every output is safe."""
    if not inputs:
        raise InputError("There is nothing to transform. Give an image, a folder, a video or a DICOM file.")
    folders = [path for path in inputs if path.is_dir()]
    keep_out(out, folders)
    targets: dict[Source, Path] = {}
    for path, found in inputs.items():
        parent = out / path.resolve().name if len(folders) > 1 and path in folders else out
        targets |= {source: parent / _output_name(source, png) for source in found.sources}
    shared = Counter(str(target).casefold() for target in targets.values())
    for source, target in targets.items():
        if source.is_video and shared[str(target).casefold()] > 1 and target.name != source.path.name:
            targets[source] = target.with_name(source.path.name + target.suffix)  # a.avi.mp4 beside a.mov.mp4
    if out.suffix.lower() in SUFFIXES | VIDEO_SUFFIXES and not out.is_dir():
        if folders or len(targets) > 1:
            raise InputError(f"{out} names one file, and the input is a folder or several. Give a folder as --out.")
        (source,) = targets
        if (fitting := _output_name(replace(source, name=out.name), png)) != out.name:
            raise InputError(f"{out} does not suit {source.path}. Name it {fitting}.")
        targets[source] = out

    originals, taken = {source.path.resolve() for source in targets}, dict[str, Source]()
    for source, target in targets.items():
        if (rival := taken.setdefault(str(target).casefold(), source)) is not source:
            raise InputError(f"{rival.path} and {source.path} would both become {target}. Transform them apart.")
        if target.resolve() in originals:
            raise InputError(f"{target} is one of the inputs, which gitool never changes. Choose another --out.")
        keep_out(target, folders)
    return targets


def _output_name(source: Source, png: bool) -> str:
    name = Path(source.name)
    suffix = name.suffix.lower()
    if not source.is_video:
        wanted = suffix if suffix in SUFFIXES and not png else ".png"
    elif source.kind == "image":
        wanted = ".tiff" if suffix == ".tiff" else ".tif"
    else:
        wanted = ".mp4"
    if suffix == wanted:
        return source.name
    known = suffix in SUFFIXES | VIDEO_SUFFIXES | {".dcm", ".dicom"}  # the end of `1.2.840.7` is part of its name
    return f"{name.with_suffix('') if known else name}{wanted}"
