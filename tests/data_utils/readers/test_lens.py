import av
import numpy as np
import pytest
from PIL import ExifTags, Image

from precnet_keras.data_utils.readers.finding import find_sources
from precnet_keras.data_utils.readers.lens import stated_fov


def stated(path):
    [source] = find_sources([path]).sources
    return stated_fov(source, next(iter(source.read(1))))


# On 36x24 mm film, a lens of 28 mm sees 65.5 degrees by 46.4.
@pytest.mark.parametrize(
    ("size", "millimetres", "fov"), [((36, 24), 28, 65.5), ((24, 36), 28, 46.4), ((36, 24), 0, None)]
)
def test_a_picture_states_its_lens_in_exif(tmp_path, size, millimetres, fov):
    exif = Image.Exif()
    exif[ExifTags.IFD.Exif] = {ExifTags.Base.FocalLengthIn35mmFilm: millimetres}
    for name in "12":
        Image.new("RGB", size).save(tmp_path / f"{name}.JPG", exif=exif)
    assert stated(tmp_path) == pytest.approx(fov, abs=0.1)


@pytest.mark.parametrize(("text", "fov"), [("28", 65.5), ("wide", None), ("nan", None), (None, None)])
def test_a_phone_states_it_in_a_video_s_tags(tmp_path, text, fov):
    options = {"movflags": "use_metadata_tags"}
    with av.open(str(path := tmp_path / "IMG_1.MOV"), "w", "mov", container_options=options) as video:
        if text:
            video.metadata["com.apple.quicktime.camera.focal_length.35mm_equivalent"] = text
        stream = video.add_stream("mpeg4", 10, width=48, height=32)
        for frame in [av.VideoFrame.from_ndarray(np.zeros((32, 48, 3), "uint8")) for _ in range(2)] + [None]:
            video.mux(stream.encode(frame))
    assert stated(path) == pytest.approx(fov, abs=0.1)
