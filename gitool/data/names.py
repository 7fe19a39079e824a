"""What the names of files, folders and classes mean."""

from __future__ import annotations

import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Sequence
from functools import lru_cache

from gitool.contracts import Part

FRAME_WORDS = frozenset({"image", "images", "img", "imgs", "frame", "frames", "jpegimages", "original", "originals"})
MASK_WORDS = frozenset(
    {"mask", "masks", "annotation", "annotations", "gt", "gts", "truth", "groundtruth"}
    | {"segmentation", "segmentations", "segmentationclass"}
)
#: These mark annotations only when they are a folder's whole name: `labels` does, and `Kvasir-SEG` does not.
ANNOTATION_WORDS = frozenset(
    {"label", "labels", "ann", "seg", "segs", "ground"}
    | {"bounding", "box", "boxes", "bbox", "bboxes", "xml", "txt", "yolo", "voc", "coco"}
)
ROLE_WORDS = FRAME_WORDS | MASK_WORDS | ANNOTATION_WORDS
GROUP_WORDS = frozenset(
    {"patient", "pat", "pt", "case", "subject", "study", "exam", "procedure", "video", "vid", "clip", "seq", "sequence"}
)
GRADE_WORDS = frozenset(
    {"grade", "score", "stage", "severity", "class", "label", "type", "mayo", "mes", "uceis", "bbps"}
    | {"forrest", "nice", "jnet", "paris", "marsh", "hill"}
)
#: Words that name grades, each from the lowest.
SCALES = (
    ("none", "normal", "remission", "inactive", "minimal", "mild", "moderate", "severe"),
    ("inadequate", "poor", "fair", "good", "excellent"),
    ("0", "i", "ii", "iii", "iv", "v"),
)
#: Stands between the name of a set and a patient's id in it, where a recipe has several sets.
SET_MARK = "::"
PARTS: dict[Part, str] = {"train": "train(ing)?", "val": "val(id(ation)?)?|dev", "test": "test(ing)?"}


@lru_cache(4096)
def words(name: str) -> tuple[str, ...]:
    """A name's runs of letters and of digits, in lower case."""
    return tuple(re.findall(r"\d+|[^\W\d_]+", unicodedata.normalize("NFKC", name).casefold()))


def subject(name: str) -> tuple[str, ...]:
    """A name less the words for its role, so that `img- (3)` and `ann- (3)` are the same."""
    return tuple(word for word in words(name) if word not in ROLE_WORDS)


@lru_cache(4096)
def part_named(name: str) -> Part | None:
    text = "".join(subject(name))
    return next((part for part, form in PARTS.items() if re.fullmatch(rf"({form})(data)?(set)?(20\d\d)?", text)), None)


@lru_cache(4096)
def part_within(name: str) -> Part | None:
    """The part that a longer name speaks of, such as `obj_Train_data`. Training and validation together are train."""
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).replace("trainval", "train")
    parts = {part_named(word) for word in (name, *words(spaced))} - {None}
    if parts == {"train", "val"}:
        return "train"
    return parts.pop() if len(parts) == 1 else None


def holds_frames(folder: str) -> bool:
    return bool(words(folder)) and FRAME_WORDS.issuperset(words(folder))


def holds_annotations(folder: str) -> bool:
    found = set(words(folder))
    if found & {"no", "non", "without"}:
        return False
    says_no_more = not subject(folder) or part_named(folder)
    return bool(found & MASK_WORDS or (found & ANNOTATION_WORDS and says_no_more))


@lru_cache(4096)  # a long table repeats a few names
def name_key(name: str) -> str:
    """The same for names that differ only in case or spacing. `1 2` is not `12`, nor `-1` `1`."""
    text = re.sub(r"[\s_]+", " ", unicodedata.normalize("NFKC", name).casefold()).strip()
    text = re.sub(r"(?<=\w)\.0*$", "", text)
    text = re.sub(r"(?<!\d) | (?!\d)", "", text)
    return re.sub(r"(?<=[^\W\d])[-\u2010-\u2015](?=[^\W\d])", "", text)


def spellings(names: Iterable[str]) -> dict[str, str]:
    """Each name -> the commonest spelling of it."""
    counts = Counter(names)
    alike = defaultdict(list)
    for name in sorted(counts, key=lambda name: (-counts[name], name)):
        alike[name_key(name)].append(name)
    return {name: unicodedata.normalize("NFC", " ".join(same[0].split())) for same in alike.values() for name in same}


def negative_classes(classes: Collection[str]) -> set[str]:
    """The classes whose names say that they hold no finding."""
    plain = {name: "".join(word for word in words(name) if not word.isdigit()) for name in classes}
    denials = {prefix + text for text in plain.values() for prefix in ("no", "non", "not") if len(classes) == 2}
    whole = {"negative", "background", "none", *denials, *(["no"] if len(classes) == 2 else [])}
    return {name for name, text in plain.items() if text in whole or text.startswith(("normal", "healthy"))}


def grade_order(classes: Collection[str]) -> list[str]:
    """The classes from the lowest, if their names could be three to ten grades. Otherwise nothing."""
    if not 3 <= len(classes) <= 10:
        return []
    shared = set.intersection(*({word for word in words(name) if not word.isdigit()} for name in classes))
    steps = {name: " ".join(word for word in words(name) if word not in shared) for name in classes}
    numbers = tuple(map(str, range(11)))
    for scale in (numbers, *SCALES, *([("a", "b", "c", "d", "e")] if shared & GRADE_WORDS else [])):
        if set(steps.values()) <= set(scale) and len(set(steps.values())) == len(classes):
            return sorted(classes, key=lambda name: scale.index(steps[name]))
    return []


def finding_of(classes: Sequence[str], normal: Collection[str]) -> str:
    """Of two classes, the one that is not normal. Failing that it is the second, as in 0 and 1, or no and yes."""
    return classes[0] if classes[1] in normal and classes[0] not in normal else classes[1]


def some(items: Iterable[object], limit: int = 8) -> str:
    """The first few items, and a count of the rest."""
    texts = [str(item) for item in items]
    return ", ".join(texts[:limit]) + (f" and {len(texts) - limit:,} more" if len(texts) > limit else "")


def counted(number: int, noun: str) -> str:
    """A number with its noun, as in "3 frames"."""
    return f"{number:,} {noun}" + ("" if number == 1 else "es" if noun.endswith(("s", "x")) else "s")
