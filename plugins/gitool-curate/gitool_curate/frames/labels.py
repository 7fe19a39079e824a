"""Labels for frames, from a timeline."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path

from gitool import Event, InputError, Source, negative_classes, read_event_table

NORMAL = "normal"


@dataclass(frozen=True)
class VideoLabels:
    """One video's events. With none, and no label for the time between them, its frames are unlabelled."""

    events: Sequence[Event] = ()
    between: str = ""

    def events_at(self, seconds: float | None) -> tuple[Event, ...]:
        return () if seconds is None else tuple(event for event in self.events if event.start <= seconds < event.end)

    def at(self, seconds: float | None) -> str:
        return ";".join(sorted({event.label for event in self.events_at(seconds)})) or self.between

    def missed(self, times: Iterable[float | None]) -> list[Event]:
        """The events in which none of these times falls."""
        seen = {event for seconds in times for event in self.events_at(seconds)}
        return [event for event in self.events if event not in seen]


def read_labels(
    timeline: Path, sources: Sequence[Source], between: str | None
) -> tuple[dict[Path, VideoLabels], list[str]]:
    """The labels of each video that the timeline names, and notes on how it was read."""
    table = read_event_table(timeline, [source.path for source in sources])
    notes, labels = list(table.notes), {}
    if between is None:
        between = NORMAL if _lists_findings(table.events) else ""
        if between:
            notes.append(f"Frames between the timeline's events are labelled '{between}'. --between changes that.")
    for source in sources:
        events = [event for event in table.events if event.video == source.path]
        if events:
            step = _step(source, timeline)  # an event of one instant gets the frame that follows it
            events = [event._replace(end=max(event.end, event.start + step)) for event in events]
            labels[source.path] = VideoLabels(events, between)
        elif source.path in table.videos:
            labels[source.path] = VideoLabels((), between or _negative(table.events))
    return labels, notes


def _lists_findings(events: Sequence[Event]) -> bool:
    """Whether the time between events must be the normal class: there is only one label, or labels overlap."""
    names = {event.label for event in events}
    overlap = any(a.video == b.video and b.start < a.end and a.label != b.label for a, b in pairwise(sorted(events)))
    return not negative_classes(names) and (len(names) < 2 or overlap)


def _negative(events: Sequence[Event]) -> str:
    return min(negative_classes({event.label for event in events}), default=NORMAL)


def _step(source: Source, timeline: Path) -> float:
    """The seconds from one frame to the next."""
    try:
        _, seconds, _ = next(source.frames())
        step = float(1 / source.clip().rate)
    except InputError:  # it is reported when its frames are read, and the other videos go on
        return 0
    if seconds is None:
        raise InputError(f"{timeline}: the frames of {source.path} have no times. Remove its rows.")
    return step
