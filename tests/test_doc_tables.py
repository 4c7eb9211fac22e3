"""The manual's tables of presets and recipes say what the code holds."""

from pathlib import Path

import pytest

import precnet_keras as pk
from precnet_keras.recipes import RECIPES

DOCS = Path(__file__).parents[1] / "docs"


def row(page, name):
    rows = (line.split(" | ") for line in (DOCS / page).read_text().splitlines() if line.startswith("| `"))
    return next(cells for cells in rows if f"`{name}`" in cells[0])


@pytest.mark.parametrize("name", pk.PRESETS)
def test_a_preset_is_listed_with_its_parameters(name):
    assert row("models.md", name)[1] == f"{pk.PRESETS[name].parameters:,}"


@pytest.mark.parametrize("name", RECIPES)
def test_a_recipe_is_listed_with_its_preset_and_length(name):
    recipe, (_, preset, _, length, _) = RECIPES[name], row("recipes.md", name)
    assert (preset, length) == (f"`{recipe.preset}`", f"{recipe.epochs:,} x {recipe.steps_per_epoch}")
