"""Every name that the docs of 0.2.0 gave, and every name that today's give, can be imported."""

import pkgutil
import re
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
RELEASED = {
    "": [
        *("PRESETS", "PredictiveModel", "Stream", "build_model", "evaluate", "forecast", "list_units"),
        *("load_model", "probe", "train", "estimate_depth", "DepthStream", "export", "surprise"),
    ],
    ".layers": [
        *("Cell", "Network", "PreCNet", "PreCNetCell", "PreCNetMotion", "PreCNetMotionCell"),
        *("PredNet", "PredNetCell", "PreludeNet", "PreludeNetCell"),
    ],
    ".data_utils": [
        *("SequenceGenerator", "FrameSet", "write_set", "open_data", "read_footage"),
        *("Clip", "Frame", "FrameFormat", "InputError"),
    ],
    ".data_utils.sinav": [
        "Settings",
        "Light",
        "Split",
        "World",
        "make_world",
        "render",
        "render_levels",
        "save",
    ],
    ".depth": ["DepthStream", "estimate_depth"],
    ".metrics": ["mse", "psnr", "ssim"],
    ".recipes": ["Recipe", "RECIPES"],
    ".checkpoints": ["save_model"],
    ".evaluation": ["write_predictions"],
    ".evaluation.depth": ["evaluate_depth", "measure_invariance"],
    ".training": ["Diverged"],
    ".training.tf_strategies": ["MultiWorkerStrategy"],
}


def names_in_the_docs():
    text = "\n".join(path.read_text() for path in [ROOT / "README.md", *(ROOT / "docs").rglob("*.md")])
    names = {f"precnet_keras.{name}" for name in re.findall(r"\b(?:pk|precnet_keras)\.(\w+(?:\.\w+)*)", text)}
    for module, listed in re.findall(r"from (precnet_keras[\w.]*) import ([\w, ]+)", text):
        names |= {f"{module}.{name.split()[0]}" for name in listed.split(",") if name.strip()}
    return names


@pytest.mark.parametrize(
    "name",
    sorted(
        {f"precnet_keras{module}.{name}" for module, names in RELEASED.items() for name in names}
        | names_in_the_docs()
    ),
)
def test_a_documented_name_imports(name):
    if ".tf_" in name:
        pytest.importorskip("tensorflow")
    assert pkgutil.resolve_name(name) is not None
