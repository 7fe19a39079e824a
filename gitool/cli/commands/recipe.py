"""`gitool recipe`."""

from pathlib import Path
from typing import Annotated

import typer

from gitool.cli import Result, command
from gitool.cli.arguments import Overrides
from gitool.contracts import Code
from gitool.files import to_json


def check(file: Annotated[Path, typer.Argument(help="A YAML recipe.")], overrides: Overrides = None) -> Result:
    """Validate a recipe and its variants, without reading any frames."""
    from gitool.recipe import read_recipe

    recipe = read_recipe(file, overrides or []).check()
    resolved = recipe.completed() if recipe.model else recipe
    return Result({"valid": True, "recipe": resolved.spec()}, [f"{file} is valid."])


def schema() -> Result:
    """Print a JSON Schema of recipes, with the installed components, for editors."""
    from gitool.recipe.json_schema import recipe_schema

    document = recipe_schema()
    return Result(document, [Code(to_json(document))])


def gitool_commands(app: typer.Typer) -> None:
    group = typer.Typer(help="Check a recipe, or print the schema of recipes.", no_args_is_help=True)
    group.command()(command(check))
    group.command()(command(schema))
    app.add_typer(group, name="recipe")
