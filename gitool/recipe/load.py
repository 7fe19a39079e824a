"""Reading a recipe with its overrides, and saying everything that is wrong with it at once."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import reduce
from pathlib import Path
from typing import Any, TypeVar

import yaml
from pydantic import BaseModel, ValidationError

from gitool.contracts import Dataset, Listing
from gitool.contracts.options import as_saved
from gitool.errors import InputError, listed
from gitool.files import write_text
from gitool.recipe.layers import merge
from gitool.recipe.parse import MAX_BYTES, Location, parse
from gitool.recipe.schema import Recipe, dataset_for, with_model_name

M = TypeVar("M", bound=BaseModel)

#: Says where the user wrote the value at a location.
Origin = Callable[[Location], str]


def parse_overrides(overrides: Iterable[str]) -> dict[str, Any]:
    """`["a.b=1"]` as `{"a": {"b": 1}}`."""
    return reduce(merge, map(_override, overrides), {})


def _override(text: str) -> dict[str, Any]:
    key, equals, value = text.partition("=")
    if not equals or not all(key.split(".")):
        raise InputError(f"'{text}' is not an override. Write key=value, as in train.epochs=5.")
    if value.strip() and value.strip()[0] not in "[{'\"" and any(mark in value for mark in ":#*&!%@`|>"):
        return {key.strip(): value}  # a path such as `scans #2`, which YAML would cut short
    return {key.strip(): parse(value, f"override {key}", None)[0]}


def _problems(cls: type[M], raw: Any, origin: Origin) -> tuple[M | None, list[str]]:
    try:
        return cls.model_validate(raw), []
    except ValidationError as error:
        found: dict[Location, str] = {}
        for item in error.errors():
            at = _written(raw, item["loc"], keep_last="required" in item["msg"])
            found[at] = f"{found[at].rstrip('.')}; or {item['msg']}" if at in found else item["msg"]
        parts = ((origin(at), ".".join(map(str, at)), message) for at, message in found.items())
        return None, [": ".join(filter(None, line)) for line in parts]


def _written(raw: Any, at: Location, keep_last: bool) -> Location:
    """An error's location as the user wrote it, less the steps that pydantic adds for unions and lone items."""
    kept = []
    for index, step in enumerate(at):
        if (isinstance(raw, dict) and step in raw) or (isinstance(raw, list) and isinstance(step, int)):
            raw = raw[step]  # type: ignore[index]
            kept.append(step)
        elif keep_last and index == len(at) - 1:
            kept.append(step)
    return tuple(kept)


def validate(cls: type[M], raw: Any, source: str = "") -> M:
    """`raw` as an instance of `cls`, or an `InputError` that lists every problem, each after `source`."""
    valid, problems = _problems(cls, raw, lambda at: source)
    if valid is None:
        raise InputError(listed("problems", problems))
    return valid


@dataclass(frozen=True)
class Draft:
    """A recipe as it was written, not yet validated."""

    path: Path
    written: dict[str, Any]
    lines: dict[Location, int]
    overrides: Sequence[dict[str, Any]]

    def raw(self, change: dict[str, Any] | None = None) -> dict[str, Any]:
        """The file, then a variant's change, then the overrides."""
        base = {"name": self.path.stem[:100], **self.written, "model": with_model_name(self.written.get("model"))}
        return reduce(merge, [change or {}, *self.overrides], base)

    def recipe(self, change: dict[str, Any] | None = None) -> Recipe:
        return self._as_saved(validate(Recipe, self.raw(change), str(self.path)), change)

    def _as_saved(self, recipe: Recipe, change: dict[str, Any] | None = None) -> Recipe:
        """A run's own recipe.yaml means what it did then, and reads its data as the run did, unless given others."""
        if self.path.name != "recipe.yaml" or not (self.path.parent / "run.json").is_file():
            return recipe
        raw = self.raw(change)
        changed = {key for key in raw if raw[key] != self.written.get(key)}
        kept: list[str] = [key for key in ("transforms", "augment") if key in raw and key not in changed]
        saved_model = self.written.get("model")
        if isinstance(saved_model, dict) and recipe.model and recipe.model.spec()["use"] == saved_model.get("use"):
            kept.append("model")
        recipe = recipe.model_copy(update={key: as_saved(getattr(recipe, key)) for key in kept})
        return recipe if "data" in changed else recipe.of_run(self.path.absolute().parent)

    def check(self, variants: bool = True) -> Recipe:
        """Validate the recipe, and once that is sound, every variant and every value of its grid."""
        recipe, problems = _problems(Recipe, self.raw(), self._origin)
        if recipe is not None and variants:
            changes: dict[Location, Any] = {("variants", name): change for name, change in recipe.variants.items()}
            changes |= {("grid", key, i): {key: v} for key, values in recipe.grid.items() for i, v in enumerate(values)}
            for within, change in changes.items():
                problems += _problems(Recipe, self.raw(change), lambda at, w=within: self._origin((*w, *at)))[1]  # type: ignore[misc]
        if recipe is None or problems:
            raise InputError(listed("problems", problems))
        return self._as_saved(recipe)

    def _origin(self, at: Location) -> str:
        dotted = ".".join(map(str, at)) + "."
        if any(dotted.startswith(f"{key}.") for override in self.overrides for key in override):
            return "command line"
        if not self.lines:  # it was given as a dictionary
            return "recipe"
        line = next(self.lines[at[:end]] for end in range(len(at), -1, -1) if at[:end] in self.lines)
        known = at in self.lines or not any(key.startswith(dotted) for override in self.overrides for key in override)
        return f"{self.path}:{line}" if known else "command line"


def read_recipe(path: Path | str | Mapping[str, Any], overrides: Iterable[str] = ()) -> Draft:
    if isinstance(path, Mapping):
        return Draft(Path("run"), dict(path), {}, [_override(text) for text in overrides])
    path = Path(path)
    if not path.is_file():
        raise InputError(f"{path} is not a recipe file. Write one with: gitool init DATA")
    with path.open("rb") as file:
        written, lines = parse(file.read(MAX_BYTES + 1), str(path), path.absolute().parent)
    if not isinstance(written, dict):
        raise InputError(f"{path}: a recipe holds keys and values, such as 'data: frames/'. Try: gitool init DATA")
    return Draft(path, written, lines, [_override(text) for text in overrides])


def load_recipe(path: Path | str | Mapping[str, Any], overrides: Iterable[str] = ()) -> Recipe:
    """Read and validate a recipe. Overrides look like `train.epochs=5`. Variants may need plugins that are absent."""
    return read_recipe(path, overrides).check(variants=False)


def is_recipe(path: Path) -> bool:
    return path.suffix.lower() in (".yaml", ".yml")


def load_dataset(data: Path | str) -> Dataset:
    """The dataset for a command's DATA: a folder, a table or a recipe."""
    path = Path(data)
    if is_recipe(path):
        return load_recipe(path).data
    if not path.exists():
        raise InputError(f"{path}: no such folder, table or recipe. Check the path.")
    return validate(Dataset, dataset_for(path.absolute()), str(path))


def list_data(data: Path | str) -> tuple[Dataset, Listing]:
    """The dataset for a command's DATA, and its samples."""
    if is_recipe(Path(data)):
        recipe = load_recipe(data)
        return recipe.data, recipe.listing()
    dataset = load_dataset(data)
    return dataset, dataset.build()


def save_recipe(path: Path, recipe: Recipe) -> None:
    """Write a recipe with every option spelt out. What only `compare` reads is left out."""
    spec = {key: value for key, value in recipe.spec().items() if key not in ("variants", "grid")}
    write_text(path, yaml.dump(spec, Dumper=_Dumper, sort_keys=False, allow_unicode=True, default_flow_style=None))


class _Dumper(yaml.SafeDumper):
    def ignore_aliases(self, data: Any) -> bool:
        return True
