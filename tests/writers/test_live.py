import signal

import av
import numpy as np

from precnet_keras.backend import policy
from precnet_keras.writers import formats
from precnet_keras.writers.depth import write_depth
from precnet_keras.writers.predict import write_predictions
from tests.support.scoring import noise
from tests.support.streams import piped_in, serving, transport_stream


def test_predictions_from_a_pipe_are_those_from_a_file_of_the_same_bytes(model, tmp_path, monkeypatch):
    monkeypatch.setattr(policy, "_FEW_STEPS", 0)  # Uncompiled, so short a file would round differently.
    chunks = transport_stream(noise(12, (12, 20)))
    (tmp_path / "clip.ts").write_bytes(b"".join(chunks))
    write_predictions(model, tmp_path / "clip.ts", tmp_path / "recorded.npy", steps=1)
    with piped_in(chunks):
        write_predictions(model, "-", tmp_path / "live.npy", steps=1)
    assert len(np.load(tmp_path / "live.npy")) == 4 + 1
    np.testing.assert_array_equal(np.load(tmp_path / "live.npy"), np.load(tmp_path / "recorded.npy"))


def test_depth_maps_appear_as_they_come_and_ctrl_c_completes_the_movie(standard, tmp_path, monkeypatch):
    save, visible = formats.save_png, []

    def save_and_look(image, path):
        save(image, path)
        visible.append(len(list((tmp_path / "maps").iterdir())))
        if len(visible) == 3:
            signal.raise_signal(signal.SIGINT)

    monkeypatch.setattr(formats, "save_png", save_and_look)
    with serving(transport_stream(noise(60, (16, 24)))) as (host, _):
        assert write_depth(standard, f"tcp://{host}", [tmp_path / "maps", tmp_path / "depth.mp4"]) == 3
    assert visible == [1, 2, 3]
    with av.open(tmp_path / "depth.mp4") as movie:
        assert sum(1 for _ in movie.decode(video=0)) == 3
