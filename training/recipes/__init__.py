"""The recipes, by the name that the command takes."""

from typing import Any

from training.recipe import Recipe
from training.recipes.realtime_depth import DepthRecipe
from training.recipes.realtime_translator import TranslatorRecipe

_ALL: list[type[Recipe[Any]]] = [TranslatorRecipe, DepthRecipe]
RECIPES = {recipe.name: recipe for recipe in _ALL}
