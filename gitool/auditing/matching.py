"""Whether two fingerprints show the same scene: lay one picture over the other, and see if their detail agrees."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from functools import cache
from itertools import chain

import cv2
import numpy as np

from gitool.auditing.filters import band_pass, blur, shading, to_grey, visible
from gitool.auditing.fingerprints import MIRROR, SIDE, colours
from gitool.contracts import Array

#: The least agreement of (colour, fine detail, shading) that will do: for a copy, whatever became of its colours;
#: for the next frame of a video; and for a frame a little further on, in which the tissue has moved.
COPY, NEXT, NEAR = (0, 0.7, -1), (0.85, 0.4, -1), (0.9, 0.12, 0.6)
#: The least share of the wider view that the two must have in common.
OVERLAP = 0.15
#: Detail fainter than this many grey levels is not evidence.
FAINT = 0.3
#: A picture is plain if half of it is within this many grey levels of one tone.
PLAIN = 3
#: With keypoints matched in this many places, it does not matter that most of both pictures is blank.
PLACES = 8
#: Two pictures may have only a panel or an overlay in common if their detail correlates above `EXACT` in the share
#: `STATIC` of their overlap, while in the share `REST` neither their (fine detail, shading) reaches `RELATED`.
EXACT, STATIC, REST, RELATED = 0.85, 0.24, 0.22, (0.3, 0.6)

_IN_PLACE = np.eye(2, 3)


def same_scene(first: Array, second: Array) -> bool:
    """Whether one `FINGERPRINT` is a copy of the other, or a near neighbour in a video.

    A part that both repeat exactly, beside parts that differ, is taken for an overlay, and the rest decides.
    """
    if (matrix := _match(first, second)) is None:
        return False
    # A panel stays in place, unless the whole frame was turned or cropped.
    for alignment in [matrix] if (abs(matrix - _IN_PLACE) < (0.01, 0.01, 0.5)).all() else [_IN_PLACE, matrix]:
        if (static := _static_part(first["thumbnail"], second["thumbnail"], alignment)) is not None:
            carried = cv2.warpAffine(static, alignment, (SIDE, SIDE), flags=cv2.INTER_NEAREST | cv2.WARP_INVERSE_MAP)
            return _match(_without(first, carried), _without(second, static)) is not None
    return True


def _match(first: Array, second: Array) -> Array | None:
    """The affine map under which two fingerprints agree, if there is one."""
    one, other = first["thumbnail"], second["thumbnail"]
    colour = cache(lambda: float(colours(one) @ colours(other)))  # most pairs never need it
    for matrix, places in chain(_align_keypoints(first, second), _align_shading(first, second, colour)):
        detail = _detail_agreement(one, other, matrix, skip_blank=places >= PLACES)
        met = (shade for alike, least, shade in (COPY, NEXT, NEAR) if detail >= least and colour() >= alike)
        needed = min(met, default=None)
        if needed is None or (needed >= 0 and _shading_agreement(one, other, matrix) < needed):
            continue
        if (places and detail >= COPY[1]) or not (_is_plain(one) or _is_plain(other)):
            return matrix
    return None


def _static_part(one: Array, other: Array, matrix: Array) -> Array | None:
    """1 where `other` repeats `one` all but exactly, if the rest of the two has nothing in common."""
    moved = cv2.warpAffine(one, matrix, (SIDE, SIDE))
    shared = (visible(moved) & visible(other)).view(bool)
    if shared.mean() < OVERLAP:
        return None
    correlation = _local_correlation(to_grey(moved), to_grey(other), shared)[0]
    static = shared & (correlation > EXACT)
    widened = cv2.dilate(static.view(np.uint8), np.ones((5, 5), np.uint8))
    rest = shared & (widened == 0)
    if static.sum() < STATIC * shared.sum() or rest.sum() < REST * shared.sum():
        return None
    if np.median(correlation[rest]) >= RELATED[0]:
        return None
    if _cosine(shading(moved * rest[..., None]), shading(other * rest[..., None])) >= RELATED[1]:
        return None
    return cv2.dilate(widened, np.ones((3, 3), np.uint8))


def _without(record: Array, part: Array) -> Array:
    """A fingerprint with a part of its picture blacked out, and the keypoints there dropped."""
    rest = np.array([record], record.dtype)[0]  # `np.array(record)` would be a view of it
    rest["thumbnail"][part > 0] = 0
    rest["shading"] = shading(rest["thumbnail"])
    x, y = np.rint(record["points"][: record["keypoints"]]).astype(int).clip(0, SIDE - 1).T
    kept = np.flatnonzero(part[y, x] == 0)
    rest["keypoints"] = len(kept)
    for field in ("points", "descriptors"):
        rest[field][: len(kept)] = record[field][kept]
    return rest


def _is_plain(thumbnail: Array) -> bool:
    """Whether most of a picture is one even tone. Any two such pictures with a mark on them look like neighbours."""
    tones = blur(to_grey(thumbnail), 1)[visible(thumbnail, margin=2).view(bool)]
    return not len(tones) or np.median(np.abs(tones - np.median(tones))) < PLAIN


def _detail_agreement(one: Array, other: Array, matrix: Array, skip_blank: bool) -> float:
    """The median local correlation of fine detail, from -1 to 1, once `matrix` has carried one onto the other.

    Being a median, it is not raised by lettering, an inset or anything else that covers a small part of both.
    """
    if abs(np.linalg.det(matrix[:, :2])) > 1:
        one, other, matrix = other, one, cv2.invertAffineTransform(matrix)
    moved = cv2.warpAffine(visible(one).astype(np.float32), matrix, (SIDE, SIDE))
    shared = (moved > 0.99) & visible(other).view(bool)
    if shared.mean() < OVERLAP:
        return 0.0
    correlation, power = _local_correlation(cv2.warpAffine(to_grey(one), matrix, (SIDE, SIDE)), to_grey(other), shared)
    if skip_blank and (detailed := shared & (power > 2 * FAINT**2)).mean() >= OVERLAP:
        shared = detailed
    return float(np.median(correlation[shared]))


def _local_correlation(one: Array, other: Array, shared: Array) -> tuple[Array, Array]:
    """At each place in two aligned grey pictures, the correlation of their fine detail, and its summed power."""
    weight = shared.astype(np.float32)
    x, y = band_pass(one, weight, 0.7, 2), band_pass(other, weight, 0.7, 2)
    power_x, power_y = blur(x * x, 3), blur(y * y, 3)
    return blur(x * y, 3) / np.sqrt((power_x + FAINT**2) * (power_y + FAINT**2)), power_x + power_y


def _shading_agreement(one: Array, other: Array, matrix: Array) -> float:
    """The correlation of coarse light and shade, once `matrix` has carried one onto at least half of the other."""
    moved = cv2.warpAffine(one, matrix, (SIDE, SIDE))
    shared = (visible(moved, margin=2) & visible(other))[..., None]
    return _cosine(shading(moved * shared), shading(other * shared)) if shared.mean() >= 0.5 else 0.0


def _align_keypoints(first: Array, second: Array) -> Iterator[tuple[Array, int]]:
    """The affine maps, plain and mirrored, that matching keypoints support, and in how many places they do."""
    ours, theirs = (
        np.unpackbits(side["descriptors"][: side["keypoints"]], axis=1).astype(np.float32) - 0.5
        for side in (first, second)
    )
    if min(len(ours), len(theirs)) < 5:
        return
    for descriptors in (theirs, theirs.take(MIRROR, axis=1)):
        similarity = ours @ descriptors.T
        partner = similarity.argmax(axis=1)
        mutual = np.flatnonzero(cv2.transpose(similarity).argmax(axis=1)[partner] == np.arange(len(ours)))
        best = mutual[np.argsort(-similarity[mutual, partner[mutual]], kind="stable")[:24]]
        if len(best) >= 5:
            points = first["points"][best].astype(np.float32), second["points"][partner[best]].astype(np.float32)
            matrix, inliers = cv2.estimateAffine2D(*points, ransacReprojThreshold=1.5, maxIters=200)
            if matrix is not None and inliers.sum() >= 5 and _plausible(matrix):
                yield matrix, len(set(map(tuple, (points[0][inliers[:, 0] > 0] // 3).tolist())))


def _align_shading(first: Array, second: Array, colour: Callable[[], float]) -> Iterator[tuple[Array, int]]:
    """For smooth pictures with few keypoints: a small movement that lines up their light and shade."""
    x, y = first["shading"].astype(np.float32), second["shading"].astype(np.float32)
    if _cosine(x, y) < 0.15 or colour() < NEXT[0]:
        return
    stop = (cv2.TERM_CRITERIA_COUNT | cv2.TERM_CRITERIA_EPS, 12, 1e-3)
    try:
        matrix = cv2.findTransformECC(x, y, np.eye(2, 3, dtype=np.float32), cv2.MOTION_AFFINE, stop)[1].astype(float)
    except cv2.error:  # how OpenCV says that there is no such movement
        return
    matrix[:, 2] = 2 * matrix[:, 2] + (1 - matrix[:, :2].sum(axis=1)) / 2  # from half size
    if _plausible(matrix):
        yield matrix, 0


def _plausible(matrix: Array) -> bool:
    """Whether a map enlarges, shrinks and stretches no more than a crop would."""
    if not np.isfinite(matrix).all():
        return False
    most, least = np.linalg.svd(matrix[:, :2], compute_uv=False)
    return least > 1 / 3 and most < min(3, 2.2 * least)


def _cosine(x: Array, y: Array) -> float:
    return float(np.vdot(x, y) / (np.linalg.norm(x) * np.linalg.norm(y) + 1e-9))
