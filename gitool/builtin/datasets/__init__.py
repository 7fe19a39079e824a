"""The built-in datasets. Their options are here, and their work is in the sibling modules."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any, ClassVar, Literal, Self

from pydantic import AfterValidator, Field, ValidatorFunctionWrapHandler, field_validator, model_validator

from gitool.builtin.datasets.templates import compile_template
from gitool.contracts import Dataset, Listing, LocalPath, Options, Sample, Several
from gitool.data.mask_options import MaskOptions
from gitool.hookspecs import hookimpl
from gitool.recipe.schema import data_options

#: A folder that holds this file was drawn by `phantom`.
PHANTOM_MARKER = "gitool-phantom.json"

Level = Literal["class", "group", "source", "ignore"]


Column = str | bool


class Columns(Options):
    """The table's own name for each column. True finds it by its usual names, and false leaves it unread."""

    path: str | Literal[True] = Field(True, description="The frame's file.")
    label: Column | tuple[str, ...] = Field(True, description="Its labels, or a list of columns of 1 and 0.")
    group: Column = Field(True, description="Its patient or video.")
    source: Column = Field(True, description="Its hospital or device.")
    split: Column = Field(True, description="train, val or test.")
    fold: Column = Field(True, description="The fold in which it is tested.")
    mask: Column = Field(True, description="Its mask file.")
    boxes: Column = Field(True, description="Its Pascal VOC or YOLO file.")


def _check_template(template: str) -> str:
    compile_template(template)
    return template


Templates = Several[Annotated[str, Field(min_length=1), AfterValidator(_check_template)]]


class Layout(Options):
    """Templates for paths within the data. `*` is any text in a name, and `**` any folders."""

    #: The key that a bare template, or a list of them, stands for.
    short_for: ClassVar[str] = "frames"

    frames: Templates = Field((), description="The frames, as in '{split}/{class}/{group}_*'. {source} is allowed too.")
    masks: Templates | None = Field(None, description="The masks, as in 'outlines/*' or 'outlines/{class}/*'.")
    skip: Templates = Field((), description="Pictures to pass over.")
    val: Several[str] = Field((), description="The names under {split} that mean validation.")
    test: Several[str] = Field((), description="The names under {split} that mean testing. The rest mean training.")

    @classmethod
    def _read(cls, value: Any, handler: ValidatorFunctionWrapHandler) -> Self:
        return super()._read({cls.short_for: value} if isinstance(value, str | list | tuple) else value, handler)


class Frames(Dataset, MaskOptions):
    """The options that `folder` and `table` share."""

    classes: Several[str] = Field((), description="Keep only these classes. By default, all.")
    layout: Layout = Field(
        default_factory=Layout, description="What each frame's path says, as in '{source}/{class}/{group}_*'."
    )
    pattern: str | None = Field(
        None,
        description="A regular expression that finds (?P<group>...) or (?P<source>...) in each file's name, less its "
        "extension.",
    )
    negative: Several[str] | None = Field(
        None,
        description="The classes that hold no finding, and so need no mask or boxes. By default, those whose names say "
        "so, such as normal, healthy or non-bleeding.",
    )
    unannotated: Literal["error", "keep", "skip", "empty"] = Field(
        "error",
        description="What any other frame with no mask or boxes is: an error, kept for its label alone, left out, or "
        "free of findings.",
    )
    columns: Columns = Field(
        default_factory=Columns, description="The table's own column names, as in {label: Histology}."
    )
    sheet: str | None = Field(None, description="The sheet to read, if several in a workbook fit.")
    separator: Literal[False] | Several[Annotated[str, Field(min_length=1)]] | None = Field(
        None, description="What stands between several labels in one cell; false if each cell is one class."
    )
    blank_labels: Literal["no-finding", "unlabelled"] | None = Field(
        None, description="What a blank label in the table means: the frame shows nothing, or it is left out."
    )

    @field_validator("pattern")
    @classmethod
    def _check_pattern(cls, pattern: str | None) -> str | None:
        if pattern is not None:
            try:
                names = set(re.compile(pattern).groupindex)
            except re.error as error:
                raise ValueError(f"not a regular expression ({error}).") from None
            if not names or names - {"group", "source"}:
                raise ValueError("should name a group or a source, and nothing else, as in '^(?P<group>[^_]+)_'.")
        return pattern


class Folder(Frames):
    """A folder of frames: one subfolder per class, under train, val and test folders if there are any.

    Masks, and Pascal VOC, COCO or YOLO boxes, are found and paired with their frames by name. So is a table of labels.
    """

    use = "folder"

    path: LocalPath = Field(description="The folder.")
    levels: Several[Level] | None = Field(
        None,
        description="What each level of subfolders names, from the top: class, group, source or ignore. Folders such "
        "as train and images are not counted.",
    )
    table: bool | Several[str] = Field(
        True, description="The name of a table of labels within the folder; true to find it; false to read none."
    )
    masks: bool | LocalPath = Field(True, description="A folder of masks; true to find them; false to use none.")
    boxes: bool | LocalPath = Field(
        True, description="A COCO file, or a folder of VOC or YOLO files; true to find them; false to use none."
    )

    @model_validator(mode="after")
    def _one_description(self) -> Self:
        if self.levels is not None and self.layout.frames:
            raise ValueError("`levels` and `layout` both say what the folders mean. Keep one.")
        return self

    def describes_table(self) -> bool:
        """Whether any of its options is about a table, which is then read."""
        given = (self.sheet, self.separator, self.blank_labels)
        return (
            isinstance(self.table, tuple)
            or dict(self.columns) != dict(Columns())
            or any(own is not None for own in given)
        )

    @classmethod
    def example(cls, folder: Path) -> dict[str, Any]:
        return {"path": Phantom(**Phantom.example(folder), path=folder).build().root}

    def build(self) -> Listing:
        from gitool.builtin.datasets.folder import list_folder

        return list_folder(self)


class Table(Frames):
    """A CSV or xlsx table of frames: path and label, and optionally group, source, split, fold, mask and boxes."""

    use = "table"

    path: LocalPath = Field(description="The table.")
    root: LocalPath | None = Field(None, description="The folder that its paths start from, if not the table's own.")

    @classmethod
    def example(cls, folder: Path) -> dict[str, Any]:
        return {"path": Folder.example(folder)["path"] / "frames.csv"}

    def build(self) -> Listing:
        from gitool.builtin.datasets.table import list_table

        return list_table(self)


class Phantom(Dataset):
    """Synthetic endoscopy-like frames, drawn from a seed, with lesions, masks, boxes, sizes, patients and sources."""

    use = "phantom"

    frames: int = Field(240, ge=2, le=100_000, description="How many frames to draw. Each patient has four.")
    size: int = Field(128, ge=32, le=2048, description="The side of a frame, in pixels.")
    seed: int = Field(0, ge=0, description="The same seed draws the same frames.")
    path: LocalPath | None = Field(None, description="A new or empty folder to draw into, in place of the cache.")

    @classmethod
    def example(cls, folder: Path) -> dict[str, Any]:
        return {"frames": 8, "size": 32}

    def build(self) -> Listing:
        from gitool.builtin.datasets.phantom import draw_phantom

        listing = Table(path=draw_phantom(self)).build()
        return replace(listing, samples=[replace(sample, meta=self._facts(sample)) for sample in listing.samples])

    def _facts(self, sample: Sample) -> dict[str, str]:
        """A frame is taken to show 40 mm from side to side."""
        side = max((max(box.x1 - box.x0, box.y1 - box.y0) for box in sample.boxes or ()), default=0)
        return {**sample.meta, "size_mm": f"{40 * side / self.size:.1f}"}


class Member(Options):
    """One of several sets. A recipe writes these keys beside the dataset's own."""

    dataset: Dataset = Field(description="The set, as `data` would give it alone.")
    name: str = Field("", description="Its name as a source. Sets of the same name share their patient ids.")
    normal: bool = Field(False, description="Whether it holds normal frames only, whose masks and boxes are empty.")
    rename: dict[str, str] = Field({}, description="Other names for its classes, as in {polyps: polyp}.")
    keep_sources: bool = Field(False, description="Whether its own hospitals or devices stay the sources.")

    @classmethod
    def _read(cls, value: Any, handler: ValidatorFunctionWrapHandler) -> Self:
        if isinstance(value, cls):
            return value
        if not isinstance(value, dict):
            return handler({"dataset": data_options(value)})
        own = {key: item for key, item in value.items() if key in cls.model_fields}
        return handler({"dataset": data_options({key: item for key, item in value.items() if key not in own}), **own})

    def spec(self, path: Callable[[Path], str] = str) -> dict[str, Any]:
        own = super().spec(path)
        return {**own.pop("dataset"), **own}

    def usual_names(self) -> list[str]:
        """Names for it, from the shortest."""
        path = getattr(self.dataset, "path", None)
        names = [] if isinstance(self.dataset, Frames) else [self.dataset.use]
        if isinstance(path, Path):
            own = path.stem if isinstance(self.dataset, Table) else path.name
            names += [own, f"{path.parent.name}-{own}"]
        return names


class Combined(Dataset):
    """Several sets, each of which is a source. A recipe writes them as a list under `data`."""

    use = "combined"

    sets: tuple[Member, ...] = Field(description="Datasets, each with any of name, normal, rename and keep_sources.")

    @field_validator("sets")
    @classmethod
    def _named(cls, sets: tuple[Member, ...]) -> tuple[Member, ...]:
        """Each set with a name, so that a saved recipe keeps its sources when its folders move."""
        if not sets:
            raise ValueError("the list is empty. Give one or more sets.")
        uses = Counter(
            key for member in sets for key in {name.casefold() for name in (member.name, *member.usual_names())}
        )

        def name_of(number: int, member: Member) -> str:
            distinct = (name for name in member.usual_names() if name and uses[name.casefold()] == 1)
            return member.name or next(distinct, f"set-{number + 1}")

        return tuple(member.model_copy(update={"name": name_of(n, member)}) for n, member in enumerate(sets))

    @classmethod
    def example(cls, folder: Path) -> dict[str, Any]:
        return {"sets": [{"use": "phantom", **Phantom.example(folder), "seed": seed} for seed in (0, 1)]}

    def build(self) -> Listing:
        from gitool.builtin.datasets.combined import combine

        return combine(self.sets)


class Corrected(Dataset):
    """Any data with tables of corrections laid over it. A recipe writes them as `corrections`, beside `data`."""

    use = "corrected"

    data: Dataset = Field(description="The data, which is never edited.")
    tables: Several[LocalPath] = Field(description="The tables, which are applied in order.")

    @classmethod
    def example(cls, folder: Path) -> dict[str, Any]:
        from gitool.files import write_csv

        write_csv(folder / "corrections.csv", ["path", "leave_out"], [["0000.png", "yes"]])
        return {"data": {"use": "phantom", **Phantom.example(folder)}, "tables": folder / "corrections.csv"}

    def build(self) -> Listing:
        from gitool.data.corrections import with_corrections

        return with_corrections(self.data.build, self.tables, getattr(self.data, "classes", ()))


@hookimpl
def gitool_datasets() -> list[type[Dataset]]:
    return [Folder, Table, Phantom, Combined, Corrected]
