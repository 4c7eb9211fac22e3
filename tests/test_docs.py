"""The manual's links resolve, and its code blocks run.

A page's `sh` and `python` blocks run in order, in one empty folder and in this process. The footage that a
page assumes is generated, and the one rule in `shortened` cuts the work down. A Python block whose first line
is `# NAME.py` is saved as that file. A block that follows `<!-- not run: REASON -->` is only parsed.
"""

import functools
import re
import runpy
import shutil
import sys
from pathlib import Path

import h5py
import keras
import numpy as np
import pytest

import precnet_keras as pk
from precnet_keras import training
from precnet_keras.catalog import pretrained
from precnet_keras.cli import main as cli
from precnet_keras.data_utils import sinav
from tests.support.footage import write_images, write_video
from tests.support.manual import PAGES, ROOT, anchors, blocks, guides, links
from tests.support.marks import thorough_for
from tests.support.models import uncompiled

SIZE = (32, 40)  # of all footage, since a model is compiled again for each frame size
OUTSIDE = re.compile("|".join(["://", "--download", "tpu", "multi-worker", *pretrained.PUBLISHED]))
# These compile the packaged models again and again, for commands that other tests also run.
THOROUGH = [ROOT / "docs" / name for name in ("depth.md", "export.md", "inside.md", "nowcasting.md")]


def each_of(pages):
    return pytest.mark.parametrize("page", pages, ids=lambda page: page.name)


@each_of([*PAGES, ROOT / "CHANGELOG.md"])
def test_links_anchors_and_pictures_resolve(page):
    for target, anchor in links(page):
        assert target.exists(), f"{page.name} links to {target}"
        assert not anchor or anchor in anchors(target), f"{page.name} links to {target.name}#{anchor}"


def test_the_readme_lists_every_page_and_every_picture_is_shown():
    assert {page.resolve() for page in PAGES[1:]} <= {target for target, _ in links(PAGES[0])}
    shown = {target for page in PAGES for target, _ in links(page)}
    assert {picture.resolve() for picture in (ROOT / "docs/images").iterdir()} <= shown


@each_of(guides())
def test_every_guide_has_a_picture(page):
    assert any(target.parent.name == "images" for target, _ in links(page))


@each_of([page for page in PAGES if blocks(page)])
def test_every_block_parses(page):
    for block in blocks(page):
        if block.language == "python":
            compile(block.code, block.place, "exec")
            continue
        for words in block.commands():
            if "precnet" in words:  # Variables may come before it, and `&` after it.
                arguments = words[words.index("precnet") + 1 :]
                cli._parser().parse_args([word for word in arguments if word != "&"])
            elif words[0] == "python" and words[1].endswith(".py"):
                assert (ROOT / words[1]).is_file(), block.place


def supply_footage(code, pan):
    """Write the files that this code names but does not make."""
    frames = pan(36)[:, : SIZE[0], : SIZE[1]]

    def video(path):
        path.parent.mkdir(exist_ok=True)
        write_video(path, frames if path.stem == "clip" else frames[:12, ::-1], 10, "mpeg4", "yuv420p")

    def experiment(path):
        with h5py.File(path, "w") as file:
            file["run1/frames"], file["run2/frames"] = frames, frames[::-1]

    def rain(path):
        runpy.run_path(str(ROOT / "examples/generated_rain.py"))["write"](path, 22, SIZE)

    makers = dict.fromkeys(["clip.mp4", "other.mp4", "drive.mp4", "holdout.mp4"], video) | {
        "usual.mp4": lambda path: write_video(path, frames[:28].repeat(2, axis=0), 10, "mpeg4", "yuv420p"),
        "clip.csv": lambda path: np.savetxt(path, np.arange(36) % 5, header="steering"),
        "other.csv": lambda path: np.savetxt(path, np.arange(12) % 5, header="steering"),
        "walks": lambda path: video(path / "walk.mp4"),
        "frames": lambda path: write_images(path / "walk", frames),
        "maps": lambda path: write_images(path / "walk", frames[..., 0] * np.uint16(16)),
        "mnist_test_seq.npy": lambda path: np.save(path, np.stack([frames[..., 0]] * 2, axis=1)),
        "radar.npy": lambda path: np.save(path, frames[..., 0] / 4),
        "experiment.h5": experiment,
        "rain": rain,
        "examples": lambda path: shutil.copytree(ROOT / path, path),
        "tests/samples/reference": lambda path: shutil.copytree(ROOT / path, path),
    }
    for name, make in makers.items():
        word = re.escape(name) + r"\b"
        if re.search(rf"[\s\"]{word}", code) and not re.search(f"--out {word}", code):
            make(Path(name))


@pytest.fixture
def shortened(monkeypatch):
    """Every training takes one step and validates on one clip. Every simulation has a few small worlds."""

    def one_step(function, **length):
        def shorter(*arguments, **keywords):
            with uncompiled():
                return function(*arguments, **keywords | length)

        return shorter

    def limit(kind, field, value):
        check = kind.__post_init__

        def check_and_limit(self):
            check(self)
            object.__setattr__(self, field, value(self))

        monkeypatch.setattr(kind, "__post_init__", check_and_limit)

    least = {"steps": 1, "epochs": None, "minutes": None, "batch_size": 1, "validation_clips": 1}
    train = one_step(pk.train, **least)
    for module in (pk, training):
        monkeypatch.setattr(module, "train", train)
    monkeypatch.setattr(keras.Model, "fit", one_step(keras.Model.fit, epochs=1, steps_per_epoch=1))
    limit(sinav.Settings, "size", lambda _: SIZE)
    limit(sinav.Split, "worlds", lambda split: min(split.worlds, 6 if split.name == "train" else 1))


read_once = functools.cache(keras.saving.load_model)


@pytest.fixture
def folder(tmp_path, monkeypatch):
    """An empty working folder. Pages share the packaged models, and so what was compiled for them."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    read, packaged = keras.saving.load_model, [pretrained.keras_file(name) for name in pretrained.PACKAGED]

    def load_model(path, **options):
        return (read_once if path in packaged else read)(path, **options)

    monkeypatch.setattr(keras.saving, "load_model", load_model)
    presets = set(pk.PRESETS)
    yield
    for name in pk.PRESETS.keys() - presets:
        del pk.PRESETS[name]
    for script in tmp_path.glob("*.py"):
        sys.modules.pop(script.stem, None)


@pytest.mark.slow
@pytest.mark.usefixtures("folder", "shortened")
@each_of(thorough_for([page for page in PAGES if any(not each.excuse for each in blocks(page))], *THOROUGH))
def test_the_blocks_of_a_page_run(page, precnet, pan, monkeypatch):
    runnable, variables = [block for block in blocks(page) if not block.excuse], {"__name__": "__main__"}
    code = "".join(block.code for block in runnable)
    assert not OUTSIDE.search(code), "A block that would reach another machine must be marked `not run`."
    supply_footage(code, pan)
    for block in runnable:
        if block.language == "sh":
            for program, *arguments in block.commands():
                if program == "precnet":
                    outcome = precnet(*arguments)
                    assert outcome.status == 0, f"{block.place}: {' '.join(arguments)}\n{outcome.err}"
                else:
                    assert program == "python", f"{block.place}: mark a block with `{program}` as `not run`."
                    monkeypatch.setattr(sys, "argv", arguments)
                    runpy.run_path(arguments[0], run_name="__main__")
        elif script := re.match(r"# (\w+\.py)\n", block.code):
            Path(script[1]).write_text(block.code, "utf-8")
        else:
            exec(compile(block.code, block.place, "exec"), variables)
