"""YAML to a validated `Recipe`."""

from gitool.recipe.layers import merge
from gitool.recipe.load import load_dataset, load_recipe, parse_overrides, read_recipe, save_recipe, validate
from gitool.recipe.schema import Recipe, Split, Train, Transforms

__all__ = [
    "Recipe",
    "Split",
    "Train",
    "Transforms",
    "load_dataset",
    "load_recipe",
    "merge",
    "parse_overrides",
    "read_recipe",
    "save_recipe",
    "validate",
]
