"""From a video's candidates to the frames that are kept."""

from collections import defaultdict
from collections.abc import Sequence
from itertools import pairwise, zip_longest

from gitool_curate.frames.scan import Candidate
from gitool_curate.redact.thumbnails import change

#: Thumbnails that differ by fewer grey levels show the same picture, as when it is frozen, or much the same view.
SAME, SIMILAR = 1.5, 14
#: A similar view is kept all the same, if more seconds than this would otherwise pass with no frame.
LONGEST_GAP = 3.0
#: A frame is compared with this many of the last that were kept, which catches a view that returns.
REMEMBERED = 30


def distinct(candidates: Sequence[Candidate]) -> list[Candidate]:
    """The candidates that are not near-repeats of an earlier one with their label."""
    kept: list[Candidate] = []
    for frame, following in zip_longest(candidates, candidates[1:]):
        alike = (other for other in kept[-REMEMBERED:] if other.label == frame.label)
        nearest = min((change(frame.thumbnail, other.thumbnail) for other in alike), default=SIMILAR)
        if nearest >= SIMILAR or (nearest >= SAME and _would_leave_gap(kept[-1], frame, following)):
            kept.append(frame)
    return kept


def _would_leave_gap(last: Candidate, frame: Candidate, following: Candidate | None) -> bool:
    if last.seconds is None:
        return False
    until = following.seconds if following else (frame.seconds or 0) + 1
    return (until or 0) - last.seconds > LONGEST_GAP


def within_budget(frames: Sequence[Candidate], budget: int | None) -> list[Candidate]:
    """Each label gets an equal share of the budget, and what a rare one cannot use goes to the others."""
    if budget is None:
        return list(frames)
    by_label = defaultdict(list)
    for frame in frames:
        by_label[frame.label].append(frame)
    chosen: list[Candidate] = []
    for done, own in enumerate(sorted(by_label.values(), key=len)):
        share = -((len(chosen) - budget) // (len(by_label) - done))  # rounded up, in the rarer label's favour
        chosen += _best(own, min(share, len(own)))
    return sorted(chosen, key=lambda frame: frame.index)


def _best(frames: Sequence[Candidate], count: int) -> list[Candidate]:
    """Those that a model is least sure of, or else the sharpest from each of `count` stretches."""
    if frames[0].uncertainty is not None or not count:
        return sorted(frames, key=lambda frame: -(frame.uncertainty or 0))[:count]
    bounds = [len(frames) * part // count for part in range(count + 1)]
    return [max(frames[start:end], key=lambda frame: frame.detail) for start, end in pairwise(bounds)]
