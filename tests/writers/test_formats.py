import zipfile

import av
import numpy as np
import pytest
import tifffile
from PIL import Image, ImageSequence

from precnet_keras.data_utils.types import SOFTWARE
from precnet_keras.writers import formats
from precnet_keras.writers.outputs import new_outputs
from tests.support.scoring import noise, write_movie


def blocks(count):
    """Odd-sided portrait images, each in two colours of its own."""
    colours = np.random.default_rng(0).integers(0, 256, (count, 2, 1, 3), np.uint8)
    return colours.repeat(17, 1).repeat(21, 2)[:, :33]


@pytest.mark.parametrize("fps", [10, 12.5, 30000 / 1001, 0.5])
def test_a_gif_keeps_its_colours_and_its_length(tmp_path, fps):
    images = blocks(30)
    assert write_movie(tmp_path / "a.gif", iter(images), fps) == 30
    with Image.open(tmp_path / "a.gif") as gif:
        read = [
            (np.array(each.convert("RGB")), each.info["duration"]) for each in ImageSequence.Iterator(gif)
        ]
    np.testing.assert_allclose([image.astype(int) for image, _ in read], images, atol=4)
    assert sum(delay for _, delay in read) == pytest.approx(30_000 / fps, abs=15)


def test_an_mp4_takes_odd_sides(tmp_path):
    images = blocks(4)
    write_movie(tmp_path / "a.mp4", images, 30000 / 1001)
    with av.open(str(tmp_path / "a.mp4")) as movie:
        stream = movie.streams.video[0]
        assert (stream.codec_context.format.name, float(stream.average_rate)) == ("yuv420p", 30000 / 1001)
        read = np.array([frame.to_ndarray(format="rgb24") for frame in movie.decode(stream)], int)
    assert np.median(np.abs(read[:, :33, :21] - images)) <= 3


@pytest.mark.parametrize("name", ["a.gif", "a.mp4"])
def test_an_interrupted_movie_leaves_nothing(tmp_path, name):
    def images():
        yield from blocks(3)
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt), new_outputs([tmp_path / name]) as [draft]:
        write_movie(draft, images(), 10)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("channels", [1, 2, 3, 5])
def test_stacks_keep_any_channel_count(tmp_path, channels):
    frames = noise(12, channels=channels) / -7
    for name, read in (("a.npy", np.load), ("a.tif", tifffile.imread)):
        formats.write(frames, {tmp_path / name: np.asarray})
        np.testing.assert_array_equal(read(tmp_path / name).squeeze(), frames.squeeze())


def test_an_mp4_is_encoded_as_it_is_tagged_and_has_its_index_first(tmp_path):
    red, green, blue = colour = (20, 220, 60)
    write_movie(tmp_path / "a.mp4", np.full((3, 32, 32, 3), colour, np.uint8), 10)
    with av.open(str(tmp_path / "a.mp4")) as movie:
        frame, codec = next(movie.decode(video=0)), movie.streams.video[0].codec_context
        assert (codec.colorspace, codec.color_primaries, codec.color_trc, codec.color_range) == (1, 1, 1, 1)
        luma = frame.to_ndarray()[:32].mean()
    # BT.709 gives 158.6 for this colour, and BT.601 gives 137.9.
    assert luma == pytest.approx(16 + 219 / 255 * (0.2126 * red + 0.7152 * green + 0.0722 * blue), abs=1.5)
    content = (tmp_path / "a.mp4").read_bytes()
    assert content.index(b"moov") < content.index(b"mdat")


def test_every_kind_of_file_is_tagged_and_still_opens(tmp_path):
    images, tag = blocks(3), SOFTWARE.encode()
    formats.write(images, {tmp_path / f"a.{kind}": np.asarray for kind in ("gif", "mp4", "npy", "tif")})
    formats.save_png(images[0], tmp_path / "a.png")
    formats.save_npz({"x": images}, tmp_path / "a.npz")
    with Image.open(tmp_path / "a.gif") as gif, Image.open(tmp_path / "a.png") as png:
        assert (gif.info["comment"], gif.info["loop"], png.info["Software"]) == (tag, 0, SOFTWARE)
    with av.open(str(tmp_path / "a.gif")) as gif, av.open(str(tmp_path / "a.mp4")) as mp4:
        assert (len(list(gif.decode(video=0))), mp4.metadata["comment"]) == (3, SOFTWARE)
    with tifffile.TiffFile(tmp_path / "a.tif") as tiff, zipfile.ZipFile(tmp_path / "a.npz") as npz:
        assert (tiff.pages.first.software, npz.comment) == (SOFTWARE, tag)
    assert (tmp_path / "a.npy").read_bytes().endswith(tag)
    for array in (np.load(tmp_path / "a.npy", mmap_mode="r"), np.load(tmp_path / "a.npz")["x"]):
        np.testing.assert_array_equal(array, images)
