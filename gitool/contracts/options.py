"""Options: frozen, strict, and validated without importing any heavy code."""

from __future__ import annotations

import os
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any, ClassVar, Self, TypeVar

from pydantic import (
    BaseModel,
    BeforeValidator,
    ConfigDict,
    ValidationError,
    ValidatorFunctionWrapHandler,
    field_validator,
    model_validator,
)
from pydantic.fields import FieldInfo
from pydantic_core import InitErrorDetails, PydanticCustomError

from gitool.catalogue import installed
from gitool.errors import InputError, suggest

T = TypeVar("T")


class Text(str):
    """Text from a recipe, which remembers the folder that it is relative to if it turns out to be a path."""

    folder: Path | None = None

    @classmethod
    def of(cls, text: str, folder: Path | None) -> Text:
        kept = cls(text)
        kept.folder = folder
        return kept


def locate(value: Any) -> Any:
    """Make a path absolute: from its recipe's folder if it has one, else from the working folder."""
    if isinstance(value, bool) or not isinstance(value, str | int | Path):
        return value
    folder = getattr(value, "folder", None) or Path.cwd()
    text = str(value) if isinstance(value, Path) else str(value).replace("\\", "/")
    return Path(os.path.normpath(folder / Path(text).expanduser()))


#: An option that names a file or folder. A fixed transform's files are copied into each run that uses it.
LocalPath = Annotated[Path, BeforeValidator(locate)]

#: An option that holds a list, where one item may stand for a list of one.
Several = Annotated[
    tuple[T, ...],
    BeforeValidator(lambda value: value if isinstance(value, list | tuple) else [value] * (value is not None)),
]


def problem(message: str) -> PydanticCustomError:
    """A validation error whose message is shown as it is."""
    return PydanticCustomError("gitool", "{message}", {"message": message})


def fields_by_key(cls: type[BaseModel]) -> dict[str, FieldInfo]:
    """The options under the keys that recipes use. A key that is a Python keyword is its field's alias."""
    return {field.alias or name: field for name, field in cls.model_fields.items()}


class Options(BaseModel):
    """A frozen set of options, in which an unknown key is an error that names the nearest known one."""

    model_config = ConfigDict(
        frozen=True,
        extra="forbid",
        defer_build=True,
        validate_default=True,
        coerce_numbers_to_str=True,
        allow_inf_nan=False,
        protected_namespaces=(),
    )

    #: For each option whose default changed behaviour when it was added: the value that runs from before it mean.
    formerly: ClassVar[dict[str, Any]] = {}

    @model_validator(mode="wrap")
    @classmethod
    def _validate(cls, value: Any, handler: ValidatorFunctionWrapHandler) -> Self:
        try:
            return cls._read(value, handler)
        except ValidationError as error:
            errors = [
                InitErrorDetails(type=problem(cls._reword(item)), loc=item["loc"], input=item["input"])
                for item in error.errors()
            ]
            raise ValidationError.from_exception_data(cls.__name__, errors) from None

    @field_validator("*", mode="wrap")
    @classmethod
    def _no_flag_for_a_number(cls, value: Any, handler: ValidatorFunctionWrapHandler) -> Any:
        result = handler(value)
        if isinstance(value, bool) and type(result) in (int, float):
            raise problem(f"should be a number, not {str(value).lower()}.")
        return result

    @classmethod
    def _read(cls, value: Any, handler: ValidatorFunctionWrapHandler) -> Self:
        return handler({} if value is None else value)

    @classmethod
    def _reword(cls, error: Any) -> str:
        match error["type"]:
            case "gitool":
                return error["msg"]
            case "extra_forbidden":
                hint = suggest(str(error["loc"][-1]), fields_by_key(cls))
                for name, field in fields_by_key(cls).items():
                    if f"'{name}'" in hint and isinstance(field.default, str | int | float):
                        hint += f" (default: {field.default})"
                return f"unknown key. {hint}"
            case "missing":
                return "this key is required."
            case _ if error["input"] is None and error["type"] != "value_error":
                return "this key has no value. Give it one, or remove it."
            case "model_type":
                return f"expected keys and values ({', '.join(fields_by_key(cls))}), not {error['input']!r:.60}."
            case "value_error":
                return error["msg"].removeprefix("Value error, ")
        return f"{error['msg'].replace('Input should', 'should')}, not {error['input']!r:.60}."

    def spec(self, path: Callable[[Path], str] = str) -> dict[str, Any]:
        """Every option as plain data, as a recipe would give it. `path` says how paths are written."""
        fields = type(self).model_fields
        return {field.alias or name: _plain(getattr(self, name), path) for name, field in fields.items()}


def as_saved(value: T) -> T:
    """Options that were read from a run. It spelt out every option that it knew, so the rest are as `formerly`."""
    if isinstance(value, tuple) and any(isinstance(item, Options) for item in value):
        return tuple(map(as_saved, value))  # type: ignore[return-value]
    if not isinstance(value, Options):
        return value
    changes = {name: as_saved(getattr(value, name)) for name in value.model_fields_set}
    return value.model_copy(update={**value.formerly, **changes})


def _plain(value: Any, path: Callable[[Path], str]) -> Any:
    if isinstance(value, Options):
        return value.spec(path)
    if isinstance(value, BaseModel):
        return value.model_dump(mode="json")
    if isinstance(value, dict):
        return {_plain(key, path): _plain(item, path) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(item, path) for item in value]
    if isinstance(value, Path):
        return path(value)
    return str.__str__(value)[:] if isinstance(value, str) else getattr(value, "value", value)


class Component(Options):
    """The options of one part of a recipe. Its `build` method imports the heavy code.

    An option typed as a kind (`member: Model`) takes any registered component of that kind, written as in a recipe.
    """

    #: The name that recipes use. Base classes have none.
    use: ClassVar[str]
    #: The hook that registers it, less `gitool_`.
    kind: ClassVar[str]
    #: The paper or data set to credit in reports.
    citation: ClassVar[str] = ""

    @classmethod
    def example(cls, folder: Path) -> dict[str, Any]:
        """Options for a quick case with no download, for `gitool plugins check`. Files may go in the empty `folder`."""
        return {}

    @classmethod
    def _read(cls, value: Any, handler: ValidatorFunctionWrapHandler) -> Self:
        if hasattr(cls, "use") or isinstance(value, cls):
            return handler(value)
        options = {"use": value} if isinstance(value, str) else value
        if not isinstance(options, dict) or not isinstance(options.get("use"), str):
            raise problem("expected a name, or options with the name under 'use', as in {use: NAME, option: value}.")
        try:
            chosen = installed().find(cls, options["use"])
        except InputError as error:
            raise problem(str(error)) from None
        return chosen.model_validate({key: item for key, item in options.items() if key != "use"})

    def spec(self, path: Callable[[Path], str] = str) -> dict[str, Any]:
        return {"use": installed().name_of(type(self)), **super().spec(path)}
