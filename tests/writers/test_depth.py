import av
import numpy as np
import pytest
import tifffile
from PIL import Image

from precnet_keras.data_utils import FrameFormat, InputError
from precnet_keras.depth import estimate_depth
from precnet_keras.writers.depth import write_depth
from tests.support.depth import shaded
from tests.support.footage import write_images, write_video


@pytest.fixture(scope="module")
def model(delayed):
    return delayed.variant(frame_format=FrameFormat(8, 12, fps=10))


def test_a_movie_an_array_and_pictures_in_one_pass(precnet, model, tmp_path):
    frames, outs = shaded(4)[0], [tmp_path / name for name in ("d.MP4", "d.npy", "maps v1.2")]
    model.save(tmp_path / "m.keras")
    source = write_images(tmp_path / "shots", frames, "IMG {}.png")
    outcome = precnet("depth", source, "--model", tmp_path / "m.keras", *(f"--out={path}" for path in outs))
    assert "4 frames" in outcome.out and "only for the camera" in outcome.out
    expected = estimate_depth(model, frames[None])[0]
    np.testing.assert_allclose(np.load(outs[1]), expected, rtol=1e-5)
    np.testing.assert_allclose(np.asarray(Image.open(outs[2] / "IMG 3.png")) / 256, expected[3], atol=1 / 500)
    with av.open(outs[0]) as movie:
        assert len(list(movie.decode(video=0))) == 4


def test_maps_cover_the_whole_source_at_its_own_size(model, tmp_path):
    frames = shaded(6, size=(16, 72))[0]
    assert write_depth(model, write_video(tmp_path / "wide.mkv", frames, rate=20), tmp_path / "d.npy") == 3
    small = np.stack([Image.fromarray(frame).resize((12, 8)) for frame in frames[::2]])
    expected = Image.fromarray(estimate_depth(model, small[None])[0, 2]).resize(
        (72, 16), Image.Resampling.BILINEAR
    )
    np.testing.assert_allclose(np.load(tmp_path / "d.npy")[2], expected, rtol=0.01)


def test_a_failure_leaves_no_output(model, tmp_path, out):
    source = write_images(tmp_path / "shots", shaded(3)[0])

    def refused(cause, *names, **options):
        with pytest.raises(InputError, match=cause):
            write_depth(model, source, [out / name for name in ("d.gif", *names)], **options)
        assert not out.exists()

    refused(r"d\.png holds one frame", "d.png")
    refused("must end in", "d.webm")
    refused("near to far", span=(9, 3))
    (source / "frame2.png").write_bytes(b"")
    refused(r"frame2\.png", "maps", "d.npy")


def test_a_pause_in_a_video_gets_a_map_for_each_frame_read(model, tmp_path):
    source = write_video(tmp_path / "pause.mkv", shaded(6)[0], times=[0, 100, 200, 600, 700, 800])
    count = write_depth(model, source, [tmp_path / "maps", tmp_path / "depth.TIFF"])
    stack, maps = tifffile.imread(tmp_path / "depth.TIFF"), sorted((tmp_path / "maps").glob("*.png"))
    assert len(maps) == len(stack) == count > 6
    np.testing.assert_allclose([np.asarray(Image.open(each)) / 256 for each in maps], stack, atol=1 / 500)
