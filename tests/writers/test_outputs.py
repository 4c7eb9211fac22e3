import numpy as np
import pytest
import tifffile
from PIL import Image

from precnet_keras.data_utils import InputError, read_footage
from precnet_keras.writers import formats
from precnet_keras.writers.outputs import new_outputs
from tests.support.footage import assert_refused, write_video
from tests.support.scoring import RGB, noise, store

FOREIGN = {
    "a.gif": lambda path: Image.fromarray(noise(1)[0]).save(path),
    "a.PNG": lambda path: Image.fromarray(noise(1)[0]).save(path),
    "a.mp4": lambda path: write_video(path, noise(2, (16, 16)), codec="libx264", pixels="yuv420p"),
    "a.npy": lambda path: np.save(path, noise(2)),
    "a.tif": lambda path: tifffile.imwrite(path, noise(2)),
}


def write(path, seed, meanwhile=lambda: None, **options):
    with new_outputs([path], **options) as [draft]:
        view = np.asarray if path.suffix else lambda image: ("frame", image)
        formats.write(noise(1, seed=seed), {draft: view})
        meanwhile()
    return (path if path.suffix else path / "frame.png").read_bytes()


@pytest.mark.parametrize("name", FOREIGN)
def test_only_our_own_file_is_replaced_and_only_on_request(tmp_path, name):
    path = tmp_path / name
    first = write(path, 0)
    for options in ({}, {"overwrite": True, "source": str(path)}):
        with pytest.raises(InputError, match="already exists"):
            write(path, 1, **options)
    assert write(path, 1, overwrite=True) != first
    for make in (FOREIGN[name], lambda path: path.write_text("notes"), lambda path: path.write_text("")):
        make(path)
        theirs = path.read_bytes()
        with pytest.raises(InputError, match="already exists"):
            write(path, 2, overwrite=True)
        assert path.read_bytes() == theirs and list(tmp_path.iterdir()) == [path]


@pytest.mark.parametrize("touched", ["notes.txt", "frame.png"])
def test_a_folder_is_replaced_only_while_it_is_as_we_left_it(out, touched):
    assert write(out, 0) != write(out, 1, overwrite=True)
    assert {path.name for path in out.iterdir()} == {".precnet-output", "frame.png"}
    (out / touched).write_text("mine")
    with pytest.raises(InputError, match="already exists"):
        write(out, 2, overwrite=True)
    assert (out / touched).read_text() == "mine"


def test_an_earlier_output_outlives_a_failure_and_a_change_made_meanwhile(tmp_path):
    path = tmp_path / "a.npy"
    first = write(path, 0)
    with pytest.raises(ZeroDivisionError):
        write(path, 1, lambda: 1 / 0, overwrite=True)
    assert path.read_bytes() == first
    with pytest.raises(InputError, match="left as it is"):
        write(path, 1, lambda: path.write_text("mine"), overwrite=True)
    assert path.read_text() == "mine"


@pytest.mark.parametrize(
    "command",
    [
        "predict DATA --model MODEL --out OUT/a.gif",
        "depth DATA --model MODEL --out OUT/maps",
        "probe DATA --model MODEL --out OUT/a.npz",
        "surprise DATA --model MODEL --out OUT/events",
        "export MODEL --out OUT/a.onnx",
        "demo --out OUT/demo",
        "evaluate MODEL DATA --figures OUT",
        "evaluate MODEL DATA --per-clip OUT/a.csv",
        "evaluate MODEL DATA --protocol depth --figures OUT",
        "invariance MODEL --figures OUT",
    ],
)
def test_an_output_that_cannot_be_written_is_refused_before_the_model_is_opened(precnet, tmp_path, command):
    (tmp_path / "file").write_text("")
    words = {"DATA": store(tmp_path, noise(11)), "MODEL": "missing.keras"}
    arguments = [words.get(word, word.replace("OUT", str(tmp_path / "file"))) for word in command.split()]
    assert_refused(precnet(*arguments), tmp_path / "file/a.gif", "cannot be written")


@pytest.mark.parametrize(
    ("command", "cause"),
    [
        ("predict DATA --model MODEL --out OUT/a.npy --size 200000x200000", "GB"),
        ("predict DATA --model MODEL --out OUT/a.gif --steps 1000000000", "10,000 steps at most"),
        ("probe DATA --model MODEL --out OUT/a.npz --size 200000x200000", "GB"),
        ("surprise DATA --model MODEL --out OUT --size 200000x200000", "GB"),
        ("depth DATA --model preludenet_tiny --out OUT --size 20000x20000", "20000x20000"),
        ("export MODEL --out OUT --size 200000x200000", "GB"),
        ("evaluate MODEL DATA --size 200000x200000", "GB"),
        ("evaluate MODEL DATA --protocol multi-frame --horizon 100000000000000000000", "horizon of 1 would"),
        ("invariance MODEL --size 4096x4096 --frames 3000", "GB"),
    ],
)
def test_an_absurd_request_is_refused(precnet, tmp_path, out, command, cause):
    np.save(tmp_path / "clip.npy", noise(11))
    model = "tests.support.depth:read_shade" if command.startswith("invariance") else RGB
    words = {"DATA": tmp_path / "clip.npy", "MODEL": model}
    outcome = precnet(*(words.get(word, word.replace("OUT", str(out))) for word in command.split()))
    assert outcome.status == 1 and cause in outcome.err.splitlines()[-1]
    assert not out.exists()


def test_outputs_inside_a_source_folder_are_not_read_back_as_footage(tmp_path):
    write_video(tmp_path / "clip.mkv", noise(3))
    for name in (*FOREIGN, "maps"):
        write(tmp_path / name, 0)
    formats.save_npz({"units": noise(3)}, tmp_path / "a.npz")
    assert [len(list(clip.frames)) for clip in read_footage(tmp_path)[1]] == [3]
