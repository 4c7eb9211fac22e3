"""Small footage, made on the spot."""

import io
import struct
from fractions import Fraction
from pathlib import Path

import av
import hickle
import numpy as np
from PIL import Image

from precnet_keras.data_utils import Clip, Frame, read_footage

SAMPLES = Path(__file__).parents[1] / "samples"
AWKWARD = SAMPLES / "awkward"


def noise(*shape, dtype=np.uint8, high=256, seed=0):
    return np.random.default_rng(seed).integers(0, high, shape).astype(dtype)


def numbered(count, size=(16, 24)):
    """RGB frames whose every value is the frame's number."""
    return np.arange(count, dtype=np.uint8)[:, None, None, None] * np.ones((*size, 3), np.uint8)


def clip(name, frames, fps=None):
    return Clip(name, (Frame(pixels, index) for index, pixels in enumerate(frames)), fps)


def papers_resize(image):
    """The papers' resizing of a wide picture, written out from their description."""
    width = round(128 * image.width / image.height)
    left = int((width - 160) / 2)
    return np.asarray(image.resize((width, 128), Image.Resampling.BICUBIC))[:, left : left + 160]


def recordings(path, **options):
    """Each recording's name and frames, with none dropped, and what the user was told."""
    lines = []
    _, clips = read_footage(path, **{"fps": 1e6, "report": lines.append} | options)
    return {clip.name: np.stack([each.pixels for each in clip.frames]) for clip in clips}, "\n".join(lines)


def levels(path, **options):
    """The value of each flat frame of each recording."""
    return [frames[:, 0, 0, 0].tolist() for frames in recordings(path, **options)[0].values()]


def ramps(count, length):
    """The values in the awkward samples: frame t of recording n is 40 n + 2 t."""
    return [[40 * n + 2 * t for t in range(length)] for n in range(count)]


def load(folder, name="train"):
    """A set's frames and names, as plain hickle reads them."""
    names = hickle.load(str(folder / f"sources_{name}.hkl"))
    return hickle.load(str(folder / f"X_{name}.hkl")), [each.decode() for each in names]


def assert_refused(outcome, out, *words):
    """The command failed with one line that has these words, and left nothing at `out`."""
    assert outcome.status == 1
    [line] = [line for line in outcome.err.splitlines() if " becomes " not in line]
    assert all(str(word) in line for word in words), line
    assert not out.exists()


def write_images(folder, frames, pattern="frame{}.png"):
    folder.mkdir(parents=True, exist_ok=True)
    for index, pixels in enumerate(frames):
        Image.fromarray(pixels).save(folder / pattern.format(index))
    return folder


def write_video(path, frames, rate=10, codec="ffv1", pixels="bgr0", given="rgb24", times=None, **options):
    """A video, lossless by default. `times` are in milliseconds."""
    with av.open(str(path), "w", options=options) as container:
        stream = container.add_stream(
            codec, rate, height=frames.shape[1], width=frames.shape[2], pix_fmt=pixels
        )
        if times is not None:
            stream.codec_context.time_base = Fraction(1, 1000)
        for index, array in enumerate(frames):
            frame = av.VideoFrame.from_ndarray(array, format=given)
            frame.pts = index if times is None else times[index]
            container.mux(stream.encode(frame))
        container.mux(stream.encode())
    return path


def encoded(pixels, kind="PNG"):
    buffer = io.BytesIO()
    Image.fromarray(pixels).save(buffer, kind)
    return buffer.getvalue()


def seq_bytes(frames, code=2, trailing=8, version=3, count=None, fps=30.0):
    """A Norpix file of (n, height, width) grey or (n, height, width, 3) RGB frames."""
    header = bytearray(8192 if version >= 5 else 1024)
    struct.pack_into("<I", header, 0, 0xFEED)
    struct.pack_into("<iI", header, 28, version, 1024)
    struct.pack_into("<III", header, 548, frames.shape[2], frames.shape[1], 8 * frames[0, 0, 0].nbytes)
    struct.pack_into("<II", header, 568, code, len(frames) if count is None else count)
    struct.pack_into("<Id", header, 580, frames[0].nbytes + trailing, fps)
    tail = b"\x07" * 8 + bytes(trailing - 8)
    for pixels in frames:
        if code in (100, 200):
            header += (pixels[..., ::-1] if code == 200 else pixels).tobytes() + tail
        else:
            image = encoded(pixels, "PNG" if code < 100 else "JPEG")
            header += struct.pack("<I", len(image) + 4) + image + tail
    return bytes(header)
