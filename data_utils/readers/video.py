"""Videos and animated GIFs, through PyAV."""

import io
from array import array
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from itertools import islice
from typing import Any

import av
import numpy as np
from av.container import InputContainer
from av.stream import Disposition
from packaging.version import Version

from precnet_keras.data_utils.io.archives import Member
from precnet_keras.data_utils.io.errors import InputError, UnclearInput
from precnet_keras.data_utils.normalization import SIXTEEN_BIT
from precnet_keras.data_utils.readers.source import Source, numbered
from precnet_keras.data_utils.readers.timing import evenly_spaced
from precnet_keras.data_utils.transforms import check_shape, resize

SUFFIXES = frozenset(
    {
        *(".3gp", ".apng", ".asf", ".avi", ".dv", ".flv", ".gif", ".h264", ".h265", ".hevc", ".m2ts", ".m4v"),
        *(".mjpeg", ".mkv", ".mov", ".mp4", ".mpeg", ".mpg", ".mts", ".mxf", ".nut", ".ogv", ".ts", ".vob"),
        *(".webm", ".wmv", ".y4m"),
    }
)
# FFmpeg would otherwise also draw text files as video, and follow playlists to other files and hosts.
CONTAINERS = (
    *("apng", "asf", "avi", "dv", "flv", "gif", "h264", "hevc", "ivf", "jpeg_pipe", "m4v", "matroska"),
    *("mjpeg", "mov", "mpeg", "mpegts", "mpegvideo", "mxf", "nut", "ogg", "yuv4mpegpipe"),
    *("flac", "mp3", "wav"),  # These are opened only to say that they are sound.
)
_JOINABLE = ("mpeg", "mpegts")
"""Containers whose files can be joined end to end, and whose clock may then jump."""
_JUMP_SECONDS = 1.0
_JOIN_PACKETS = 3
"""FFmpeg takes a join for lost data, and marks a packet up to this far before it as corrupt."""
_SQUARE = 0.02
"""Pixels this nearly square are left alone: encoders state such shapes after rounding a size."""
_HDR_CURVES = {16: "PQ", 18: "HLG"}
# Cameras write tags in any encoding. PyAV 19, which needs Python 3.12, takes those without being asked to.
_ANY_TAGS: dict[str, Any] = {"metadata_errors": "replace"} if Version(av.__version__).major < 19 else {}


@dataclass(frozen=True)
class _Display:
    """How stored frames are shown, as a decoded one tells it.

    Attributes:
        stored: The height and width as decoded.
        width: The width once pixels are square.
        matrix: The turning and mirroring part of the display matrix: x, y go to ax + cy, bx + dy.
    """

    stored: tuple[int, int]
    width: int
    matrix: tuple[int, int, int, int]
    deep: bool
    interlaced: bool
    hdr: str | None

    @classmethod
    def of(cls, frame: av.VideoFrame, stream: av.VideoStream, pixel_shape: float) -> "_Display":
        side = frame.side_data.get("DISPLAYMATRIX")
        a, b, _, c, d = map(int, np.frombuffer(bytes(side), np.int32)[:5]) if side else (1, 0, 0, 0, 1)
        width = frame.width if abs(pixel_shape - 1) < _SQUARE else max(1, round(frame.width * pixel_shape))
        hdr = _HDR_CURVES.get(stream.codec_context.color_trc)
        return cls(
            (frame.height, frame.width), width, (a, b, c, d), _is_deep(frame), frame.interlaced_frame, hdr
        )

    def pixels(self, frame: av.VideoFrame) -> np.ndarray:
        pixels = pixels_of(frame)
        if self.width != frame.width and pixels.shape[:2] == self.stored:
            pixels = resize(pixels, (frame.height, self.width), "stretch")
        a, b, c, d = self.matrix
        if abs(b) > abs(a):
            pixels, a, d = pixels.swapaxes(0, 1), c, b
        return pixels[:: -1 if d < 0 else 1, :: -1 if a < 0 else 1]

    def size(self) -> tuple[int, int]:
        turned = abs(self.matrix[1]) > abs(self.matrix[0])
        return (self.width, self.stored[0]) if turned else (self.stored[0], self.width)


@dataclass
class _Stretch:
    """Packets `start` up to `stop`, which have one size and one clock, and the times that they state."""

    start: int
    display: _Display | None
    stop: int = 0
    times: array = field(default_factory=lambda: array("d"))


def _is_deep(frame: av.VideoFrame) -> bool:
    return max(component.bits for component in frame.format.components) > 8


def pixels_of(frame: av.VideoFrame) -> np.ndarray:
    """A decoded frame as grey or RGB. If it has more than 8 bits, they are stretched to 16."""
    if frame.format.name.startswith(("gray", "ya", "mono")):
        return frame.to_ndarray(format="gray16le" if _is_deep(frame) else "gray")[..., None]
    return frame.to_ndarray(format="rgb48le" if _is_deep(frame) else "rgb24")


def open_container(target: Any, kind: str | None = None, **options: Any) -> InputContainer:
    """`av.open` for reading, whatever bytes the tags hold."""
    return av.open(target, "r", kind, **options, **_ANY_TAGS)


@contextmanager
def _opened(file: Member) -> Iterator[tuple[InputContainer, av.VideoStream]]:
    target = str(file.path.absolute()) if file.entry is None else io.BytesIO(file.read())
    try:
        options = {"format_whitelist": ",".join(CONTAINERS)}
        container = open_container(target, container_options=options)
    except (PermissionError, FileNotFoundError):
        raise
    except av.FFmpegError as error:
        raise InputError(f"{file} is not a video, or is cut off.") from error
    with container:
        streams = [
            each for each in container.streams.video if not each.disposition & Disposition.attached_pic
        ]
        if container.streams.audio and not streams:
            raise UnclearInput(f"{file} holds sound, but no video.")
        best = container.streams.best("video")
        stream = next((each for each in streams if each is best), streams[0] if streams else None)
        if stream is None or stream.codec_context is None:
            raise InputError(f"{file} holds no video that can be decoded, or is cut off.")
        try:
            yield container, stream
        except av.FFmpegError as error:
            raise InputError(f"{file} is damaged or cut off: {error.strerror}.") from error


def _pixel_shape(container: InputContainer, stream: av.VideoStream, first: bool) -> float:
    """A pixel's width over its height. The container's word comes first, but holds only for the start."""
    if container.format.name == "gif":  # Viewers ignore it, and encoders fill it in wrongly.
        return 1.0
    return float((stream if first else stream.codec_context).sample_aspect_ratio or 1)


def _peek(
    container: InputContainer, stream: av.VideoStream, packet: av.Packet, first: _Display | None
) -> _Display | None:
    """How a packet is shown, if it is a key frame that can be decoded on its own."""
    if not packet.is_keyframe:
        return None
    frames = []
    with suppress(av.FFmpegError):
        frames = stream.decode(packet) or stream.decode(None)
    stream.codec_context.flush_buffers()
    if not frames:
        return None
    as_first = first is None or first.stored == (frames[0].height, frames[0].width)
    return _Display.of(frames[0], stream, _pixel_shape(container, stream, as_first))


def _starts_a_file(file: Member, packet: av.Packet) -> bool:
    """Whether a transport stream's packet counter starts again at this key frame, as it does after a join."""
    if not packet.is_keyframe or packet.pos is None:
        return False
    with file.open() as contents:
        contents.seek(packet.pos)
        header = contents.read(4)
    return header[:1] == b"G" and header[3] & 0xF == 0


class _Clock:
    """Watches the decoding times of a stream for jumps."""

    def __init__(self) -> None:
        self._last: float | None = None
        self._step = 0.0

    def jumps(self, packet: av.Packet) -> bool:
        if packet.dts is None:
            return False
        before, self._last = self._last, float(packet.dts * (packet.time_base or 0))
        passed = 0 if before is None else self._last - before
        backwards = passed < (0 if packet.is_keyframe else -_JUMP_SECONDS)  # Other frames may jitter.
        if backwards or (self._step and passed > max(_JUMP_SECONDS, 10 * self._step)):
            return True
        self._step = abs(passed)
        return False


def _survey(file: Member, whole: bool) -> tuple[list[_Stretch], float | None]:
    """A video's stretches and its stated rate, found by decoding no more than its key frames.

    A cut-off video usually decodes without complaint up to the cut, so this is also where cuts are noticed.

    Args:
        whole: Take it as one stretch.
    """
    with _opened(file) as (container, stream):
        check_shape((stream.codec_context.height or 1, stream.codec_context.width or 1, 3), file)
        joinable = container.format.name in _JOINABLE and not whole
        stretches, clock = [_Stretch(0, None)], _Clock()
        count, keys_in_a_row, end, ticks = 0, 0, 0.0, 0
        corrupt_at: int | None = None
        for packet in container.demux():
            ours, unit = packet.stream == stream, float(packet.time_base or 0)
            if ours and packet.is_corrupt and corrupt_at is None:
                corrupt_at = count
            if packet.size:
                end = max(end, ((packet.pts or packet.dts or 0) + (packet.duration or 0)) * unit)
            if not (ours and packet.size):
                continue
            last, jumped = stretches[-1], joinable and clock.jumps(packet)
            keys_in_a_row = keys_in_a_row + 1 if packet.is_keyframe else 0
            # Where every frame is a key frame, looking at each would double the work.
            look = last.display is None or (not whole and (jumped or keys_in_a_row <= 2))
            display = _peek(container, stream, packet, stretches[0].display) if look else None
            if jumped or (display and last.display and display.stored != last.display.stored):
                stretches.append(last := _Stretch(count, None))
            if corrupt_at is not None:
                if not joinable or count > corrupt_at + _JOIN_PACKETS:
                    break
                if count > corrupt_at and (last.start == count or _starts_a_file(file, packet)):
                    corrupt_at = None
            last.display = last.display or display
            last.stop = count = count + 1
            if not packet.is_discard:
                last.times.append(np.nan if packet.pts is None else packet.pts * unit)
                ticks = max(ticks, (packet.dts or 0) + (packet.duration or 1))
        if corrupt_at is not None:
            raise InputError(f"{file} is damaged or cut off after {corrupt_at} frames.")
        stretches = [each for each in stretches if each.times]
        if not stretches:
            raise InputError(f"{file} holds no frames, or is cut off.")
        _check_end(file, container, stream, np.concatenate([each.times for each in stretches]), end, ticks)
        rate = stream.guessed_rate or stream.average_rate
        return stretches, float(rate) if rate else None


def _check_end(
    file: Member, container: InputContainer, stream: av.VideoStream, times: np.ndarray, end: float, ticks: int
) -> None:
    """Refuse a video that stops before its stated end. Its packets reach `end` seconds, or `ticks`."""
    kind, stated = container.format.name, (container.duration or 0) / av.time_base
    if kind == "avi":  # FFmpeg shortens an AVI's duration to suit the file's size, but not its count.
        stated, end = (float(count * (stream.time_base or 0)) for count in (stream.frames, ticks))
    slack = 0.1 + 1.5 * np.nan_to_num(np.diff(np.sort(times))).max(initial=0)
    if kind.startswith(("avi", "flv", "matroska", "mov")) and end < stated - slack:
        raise InputError(f"{file} is cut off: it stops at {end:.1f} s of its stated {stated:.1f} s.")
    if kind == "gif":
        with file.open() as contents:
            contents.seek(max(0, contents.seek(0, io.SEEK_END) - 1024))
            if not contents.read().rstrip(b"\0\r\n ").endswith(b"\0;"):
                raise InputError(f"{file} is cut off after {len(times)} frames.")


def _decoded(file: Member, stretch: _Stretch) -> Iterator[av.VideoFrame]:
    with _opened(file) as (container, stream):
        stream.codec_context.thread_type = "AUTO"
        packets = (packet for packet in container.demux(stream) if packet.size)
        for packet in islice(packets, stretch.start, stretch.stop):
            yield from stream.decode(packet)
        yield from stream.decode(None)


def _without_second_fields(file: Member, stretch: _Stretch, seconds: np.ndarray) -> np.ndarray:
    """The times of an interlaced video's frames. A camcorder may give each field a packet of its own."""
    stamps = [frame.pts for frame in islice(_decoded(file, stretch), 8)]
    with _opened(file) as (_, stream):
        unit, codec = float(stream.time_base or 0), stream.codec_context.name
    gaps = np.diff([stamp for stamp in stamps if stamp is not None]) * unit
    if codec != "h264" or len(gaps) < len(stamps) - 1 or not len(gaps):
        return seconds
    kept, least = [seconds[0]], 0.75 * np.median(gaps)
    for time in seconds[1:]:
        if time - kept[-1] > least:
            kept.append(time)
    return np.array(kept)


def _source(
    file: Member, name: str, stretch: _Stretch, rate: float | None, resample: float | None
) -> Source | None:
    display = stretch.display
    if display is None:  # No key frame could be decoded on its own.
        frame = next(_decoded(file, stretch), None)
        if frame is None:
            return None
        with _opened(file) as (container, stream):
            display = _Display.of(frame, stream, _pixel_shape(container, stream, True))
    check_shape((*display.size(), 3), file)
    seconds = np.sort(stretch.times)
    if display.interlaced:
        seconds = _without_second_fields(file, stretch, seconds)
    source = evenly_spaced(
        name, str(file), seconds, rate, lambda: _decoded(file, stretch), display.pixels, resample
    )
    remark = f"This is {display.hdr} HDR video. It is not tone-mapped, so it looks flatter than in a player."
    scaling = SIXTEEN_BIT if display.deep else None
    return replace(source, size=display.size(), scaling=scaling, remark=remark if display.hdr else None)


def open_video(file: Member, name: str, *, resample: float | None = None) -> list[Source]:
    """A video as it is shown, in evenly spaced frames. A new recording starts where its size or clock jumps.

    Args:
        resample: Take it as one recording, and space the frames at this rate, whatever the video's own.
    """
    stretches, rate = _survey(file, whole=resample is not None)
    sources = [source for each in stretches if (source := _source(file, name, each, rate, resample))]
    if not sources:
        raise InputError(f"{file} holds no frames that can be decoded.")
    return numbered(sources)
