"""Each frame of the inputs with its predictions. Decoding, geometry and the network all overlap."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from itertools import dropwhile, islice
from typing import Any, NamedTuple

from gitool.contracts import Array, Predictions
from gitool.data.inputs import Source
from gitool.errors import InputError
from gitool.inference.ensemble import RunEnsemble
from gitool.inference.predictor import Ready
from gitool.inference.skipping import STRETCH
from gitool.parallel import copies, threaded
from gitool.progress import log

#: The number of a source, and of a frame within it.
Place = tuple[int, int]


class Answered(NamedTuple):
    source: Source
    place: Place
    seconds: float | None
    rgb: Array
    answer: Predictions
    #: Whether a network passed over it, as it barely differs from a neighbour.
    skipped: bool


class _Item(NamedTuple):
    place: Place
    seconds: float | None
    #: None until it is decoded.
    rgb: Array | None
    ready: Sequence[Ready] = ()


def total(sources: Sequence[Source], stride: int) -> int | None:
    """The frames that will be judged, if every header says."""
    counts = [source.total for source in sources if source.total is not None]
    return sum(len(range(0, count, stride)) for count in counts) if len(counts) == len(sources) else None


def answers(
    ensemble: RunEnsemble, sources: Sequence[Source], last: Place, errors: list[Any], stride: int = 1, skip: bool = True
) -> Iterator[Answered]:
    """The frames after `last`: each still, and one in `stride` of a video.

    With `skip`, a frame that barely differs from its neighbours takes their answer.
    A source that cannot be read is added to `errors`, as its number and a message.
    """

    def failed(number: int, error: InputError) -> None:
        log.warning(str(error))
        errors.append([number, str(error)])

    def stretch_of(place: Place) -> Place:
        return place[0], place[1] // (stride * STRETCH)

    def is_done(item: _Item) -> bool:
        """A stretch that was begun is judged again, so that its answers are those of an unbroken job."""
        return item.place <= last if item.rgb is None else stretch_of(item.place) < stretch_of(last)

    def items() -> Iterator[_Item]:
        for number in range(max(last[0], 0), len(sources)):
            if not sources[number].is_video:
                yield _Item((number, 0), None, None)  # decoded on a worker thread
                continue
            try:
                for frame, seconds, rgb in islice(sources[number].frames(), 0, None, stride):
                    yield _Item((number, frame), seconds and round(seconds, 4), rgb)
            except InputError as error:
                failed(number, error)

    def prepare(item: _Item) -> _Item | None:
        try:
            rgb = list(sources[item.place[0]].frames())[0][2] if item.rgb is None else item.rgb  # noqa: RUF015
        except InputError as error:
            failed(item.place[0], error)
            return None
        stretch = stretch_of(item.place) if skip and item.rgb is not None else None
        return item._replace(ready=[predictor.ready(rgb, stretch) for predictor in ensemble.predictors])

    def ready_for(index: int, copy: Iterator[_Item]) -> Iterator[Ready]:
        return (item.ready[index] for item in copy)

    prepared = filter(None, threaded(prepare, dropwhile(is_done, items())))
    own, *others = copies(prepared, 1 + len(ensemble.predictors))
    streams = [predictor.stream(ready_for(i, others[i])) for i, predictor in enumerate(ensemble.predictors)]
    for item, *found in zip(own, *streams, strict=True):
        if item.place > last:
            answer, skipped = ensemble.combine([own.predictions for own in found]), any(own.skipped for own in found)
            yield Answered(sources[item.place[0]], item.place, item.seconds, item.ready[0].rgb, answer, skipped)
