"""Video that is read as it happens: from a pipe, a camera, or a stream's address.

Only what the user names is ever opened this way. A file on disk goes to the other readers, which follow no
playlist and open no address.
"""

import os
import queue
import re
import signal
import ssl
import sys
import threading
import time
import warnings
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from pathlib import Path, PurePosixPath
from typing import Any, NamedTuple, Self

import av
import numpy as np
from av.container import InputContainer

from precnet_keras.data_utils.io.addresses import STREAMED, public_name
from precnet_keras.data_utils.io.errors import InputError
from precnet_keras.data_utils.io.progress import note
from precnet_keras.data_utils.readers import arrays, hls, images, tiff, video
from precnet_keras.data_utils.readers.source import Source
from precnet_keras.data_utils.transforms import check_shape, resize
from precnet_keras.data_utils.types import Frame
from precnet_keras.data_utils.wording import counted

_SCHEMES = ("http", "https", "mmsh", "mmst", "rtmp", "rtmps", "rtp", "rtsp", "rtsps", "srt", "tcp", "udp")
# A server may name other addresses, but none of them can be a local file.
_PROTOCOLS = (*_SCHEMES, "crypto", "httpproxy", "srtp", "tls")
_NETWORK_CONTAINERS = ("live_flv", "mpjpeg", "rtp", "rtsp")
_DATA_SUFFIXES = arrays.SUFFIXES | images.SUFFIXES | tiff.SUFFIXES | {".hkl", ".seq"}

_BACKLOG = 10
"""Frames that may wait for the model. So a model that is too slow still gets runs of this many in a row."""
_PATIENCE_SECONDS = 10.0
"""A server or a camera that sends nothing for this long has dropped the stream."""
_RETRY_SECONDS = 1.0
_POLL_SECONDS = 0.01
_GAP = 1.75
"""Frames were lost if the time between two is this many times the usual one."""


def is_live(source: object) -> bool:
    """Whether this names a pipe, a camera or a stream. The address of a plain file on the web does not."""
    if not isinstance(source, str | os.PathLike):
        return False
    address = os.fspath(source)
    scheme, is_address, rest = address.partition("://")
    if is_address and scheme.lower() in ("http", "https"):
        suffix = PurePosixPath(rest.partition("?")[0].partition("/")[2]).suffix.lower()
        plain = "@" not in rest and "?" not in rest
        return not (suffix in _DATA_SUFFIXES or (plain and suffix in video.SUFFIXES - STREAMED))
    if is_address:
        return scheme.lower() in _SCHEMES
    return address == "-" or _is_camera(address) or Path(address).is_fifo()


def require_recording(source: object) -> None:
    """Refuse a live source. An address on the web may also be that of a file, which is downloaded."""
    if is_live(source) and not str(source).startswith("http"):
        raise InputError(f"{public_name(str(source))} is live, but this needs a recording. Record it first.")


def _is_camera(address: str) -> bool:
    return bool(re.match(r"camera:.|/dev/video\d+$|/dev/v4l/", address)) and not Path(address).is_file()


@contextmanager
def opened(source: Any) -> Iterator[Any]:
    """A `LiveSource` if `source` names one, and otherwise `source` as it is."""
    if is_live(source):
        with LiveSource(os.fspath(source)) as live:
            yield live
    else:
        yield source


def _connect(address: str) -> InputContainer:
    """Open anything but HLS."""
    target, kind, timeout = address, None, None
    if "://" in address:
        timeout = _PATIENCE_SECONDS
        options = {
            "format_whitelist": ",".join((*video.CONTAINERS, *_NETWORK_CONTAINERS)),
            "protocol_whitelist": ",".join(_PROTOCOLS),
            "rtsp_flags": "prefer_tcp",  # A lost packet would damage the picture, and look like an event.
            "overrun_nonfatal": "1",
            "tls_verify": "1",
        }
        if authorities := ssl.get_default_verify_paths().cafile:
            options["ca_file"] = authorities
        # Which of them apply is known only once the server has answered, and PyAV 19 warns of the others.
        warnings.filterwarnings("ignore", "The demuxer did not use these options", module=video.__name__)
    elif _is_camera(address):
        name, options = address.removeprefix("camera:"), {}
        if sys.platform == "darwin":
            kind, target, options = "avfoundation", name, {"framerate": "30"}
        elif sys.platform == "win32":
            kind, target = "dshow", f"video={name}"
        else:
            kind, target = "v4l2", f"/dev/video{name}" if name.isdecimal() else name
    else:
        target = "fd:" if address == "-" else f"file:{address}"
        options = {"format_whitelist": ",".join(video.CONTAINERS), "protocol_whitelist": "fd,file"}
    return video.open_container(target, kind, container_options=options, timeout=timeout)


class _Decoded(NamedTuple):
    """A picture, its number and time since the source was opened, and whether any before it were lost."""

    picture: av.VideoFrame
    number: int
    seconds: float
    after_gap: bool


class LiveSource:
    """A source that a thread reads while the model works. It is a context manager, and can be read once.

    Frames are skipped only while the model is behind the source's own clock, so a file that is piped in at
    full speed loses none to a model that is faster than real time. Inside the context, Ctrl-C and SIGTERM end
    the footage and raise nothing, so that whatever is being written can be completed.

    Attributes:
        name: What messages and files call it. It holds no part of an address but the host.
        skipped: How many frames the model was too slow for.
        reconnections: How many times the stream came back after it was dropped.
        after_gap: Whether frames are missing just before the one that was last read.
    """

    def __init__(self, address: str) -> None:
        scheme, is_address, rest = address.partition("://")
        self._address = f"{scheme.lower()}://{rest}" if is_address else address
        self._hls: hls.Client | None = None
        self.name = public_name(address)
        self.skipped = self.reconnections = 0
        self.after_gap = False
        self._waiting: queue.SimpleQueue[_Decoded | Exception | None] = queue.SimpleQueue()
        self._thread = threading.Thread(target=self._run, daemon=True)
        self._stopped = self._shedding = self._is_recording = False
        self._rate = self._clock_start = 0.0
        self._step = 0  # Every this-many-th frame is wanted. It is 0 until the model is ready.

    def __enter__(self) -> Self:
        if self._address == "-" and os.isatty(0):
            raise InputError("`-` reads video from standard input, but nothing is piped in.")
        with ExitStack() as stack:
            stack.callback(self.stop)
            self._thread.start()
            first = self._next()
            assert first is not None
            self._connected_at = self._clock_start = time.monotonic()
            self._size = first.picture.height, first.picture.width
            check_shape((*self._size, 3), self.name)
            self._first = self._frame(first)
            if threading.current_thread() is threading.main_thread():  # Python gives signals to no other.
                for number in (signal.SIGINT, signal.SIGTERM):
                    before = signal.signal(number, lambda *_: self.stop())
                    stack.callback(signal.signal, number, before or signal.SIG_DFL)
            self._leave = stack.pop_all()
        return self

    def __exit__(self, *error: object) -> None:
        self._leave.close()
        self._thread.join(1.0)  # It may be waiting for data that never comes.
        if self.skipped or self.reconnections:
            skipped, again = counted(self.skipped, "frame"), counted(self.reconnections, "time")
            note(f"{self.name}: skipped {skipped} to keep up, and reconnected {again}.")

    def stop(self) -> None:
        """End the footage. Any thread may call this."""
        self._stopped = True

    def recording(self) -> Source:
        """The footage as one recording. Its length is not known, and is given as 1."""
        height, width = self._first.pixels.shape[:2]
        return Source(self.name, self.name, 1, self._rate, self._read, (height, width))

    def _read(self, step: int) -> Iterator[Frame]:
        yield self._first
        # The model was compiled on that frame. It is not held to have fallen behind by the time that took.
        self._clock_start, self._step = time.monotonic(), step
        if not self._is_recording:
            note(f"Reading {self.name} live. Ctrl-C ends the run.")
        while decoded := self._next():
            self.after_gap = decoded.after_gap
            yield self._frame(decoded)

    def _next(self) -> _Decoded | None:
        while not self._stopped:
            with suppress(queue.Empty):
                found = self._waiting.get(timeout=0.1)
                if isinstance(found, Exception):
                    raise found
                return found
        return None

    def _frame(self, decoded: _Decoded) -> Frame:
        # A camera may come back at another size, but a recording has only one.
        pixels = resize(decoded.picture.to_ndarray(format="rgb24"), self._size, "stretch")
        return Frame(np.rot90(pixels, decoded.picture.rotation // 90), decoded.number, decoded.seconds)

    # The rest runs in the thread.

    def _run(self) -> None:
        try:
            with closing(self._pictures()) as pictures:  # type: ignore[type-var]
                self._waiting.put(first := next(pictures))
                while not (self._step or self._stopped):
                    time.sleep(_POLL_SECONDS)
                for decoded in self._thinned(first, pictures):
                    self._offer(decoded)
            self._waiting.put(None)
        except Exception as error:
            self._waiting.put(error)

    def _pictures(self) -> Iterator[_Decoded]:
        """Every picture of every connection, numbered and timed as one recording."""
        number, seconds, dropped = 0, 0.0, False
        is_pipe = "://" not in self._address and not _is_camera(self._address)
        while not self._stopped:
            reason = "it holds no video that can be decoded"
            try:
                with self._open() as container:
                    for picture, passed, damaged in self._decode(container):
                        if self._stopped:
                            return
                        seconds += passed if number else 0.0
                        if dropped:
                            self.reconnections += 1
                            self._clock_start = self._connected_at
                            seconds = max(seconds, time.monotonic() - self._connected_at)
                            note(f"{self.name} is back.")
                        yield _Decoded(picture, number, seconds, damaged or dropped)
                        number, dropped = number + 1, False
            except (av.FFmpegError, hls.FetchError) as error:
                reason = _reason(error)
                if number and self._is_recording:
                    raise InputError(f"{self.name} is damaged or cut off: {reason}.") from None
            if not number:
                cure = " Pipe a format that can be streamed, such as MPEG-TS." if is_pipe else ""
                raise InputError(f"{self.name} cannot be read: {reason}.{cure}")
            if is_pipe or self._is_recording or self._stopped:
                return
            if not dropped:
                note(f"{self.name} has stopped sending. Trying again until it is back.")
            dropped = True
            time.sleep(_RETRY_SECONDS)

    def _open(self) -> InputContainer:
        on_the_web = self._address.startswith(("http://", "https://"))
        if not (self._hls or (on_the_web and self._address.partition("?")[0].lower().endswith(".m3u8"))):
            try:
                return _connect(self._address)
            except av.ArgumentError:  # FFmpeg knows the format, but may not open it. HLS is such a one.
                if not on_the_web:
                    raise
        self._hls = self._hls or hls.Client(self._address, _PATIENCE_SECONDS)
        return self._hls.connect()

    def _packets(self, container: InputContainer, stream: av.VideoStream) -> Iterator[av.Packet]:
        """A camera may say that it has no frame yet, where other sources wait for one. It is asked again."""
        waiting_since = None
        while not self._stopped:
            try:
                for packet in container.demux(stream):
                    waiting_since = None
                    yield packet
                return
            except av.BlockingIOError:
                waiting_since = waiting_since or time.monotonic()
                if time.monotonic() - waiting_since > _PATIENCE_SECONDS:
                    raise
                time.sleep(_POLL_SECONDS)

    def _decode(self, container: InputContainer) -> Iterator[tuple[av.VideoFrame, float, bool]]:
        """Each picture, the seconds since the one before, and whether the stream was broken between them."""
        stream, kind = container.streams.best("video"), container.format.name
        if not isinstance(stream, av.VideoStream) or stream.codec_context is None:
            return
        packets, timed = self._packets(container, stream), kind != "mpjpeg"
        if self._hls:
            packets = self._hls.unplayed(packets)
        if not self._rate:
            length = container.duration if kind in ("hls", "rtsp") else container.size
            self._is_recording = (length or 0) > 0  # An unknown size is 0 or an error code, by PyAV version.
            stated = float(stream.guessed_rate or stream.average_rate or 25)
            self._rate = stated if timed or self._is_recording else _arrival_rate(packets)
        before, damaged = None, False
        for packet in packets:
            try:
                pictures = stream.decode(packet)
            except av.InvalidDataError:
                pictures, damaged = [], True
            for picture in pictures:
                now = picture.time if timed else None
                passed = 1 / self._rate if now is None or before is None else now - before
                if not 0 < passed < _PATIENCE_SECONDS:  # The sender's clock has been set anew.
                    passed, damaged = 1 / self._rate, damaged or passed != 0
                yield picture, passed, damaged or picture.is_corrupt
                before, damaged = now, False

    def _thinned(self, last: _Decoded, pictures: Iterator[_Decoded]) -> Iterator[_Decoded]:
        """The frames that the model wants. They are chosen by their times, since a camera's rate may vary."""
        period = interval = self._step / self._rate
        broken = False
        for decoded in pictures:
            broken |= decoded.after_gap
            since = decoded.seconds - last.seconds
            if since >= period - 0.5 / self._rate:
                yield decoded._replace(after_gap=broken or since > _GAP * max(period, interval))
                last, interval, broken = decoded, since, False

    def _offer(self, decoded: _Decoded) -> None:
        """Queue a frame. Once the model is behind, skip frames until it has taken all that are waiting."""
        if self._waiting.empty():  # It is not the model's fault if a frame comes late, as a segment's do.
            self._clock_start = max(self._clock_start, time.monotonic() - decoded.seconds)
        while self._waiting.qsize() >= _BACKLOG and not (self._shedding or self._stopped):
            if self._is_recording or time.monotonic() - self._clock_start < decoded.seconds:
                time.sleep(_POLL_SECONDS)
                continue
            if not self.skipped:
                note(f"The model is slower than {self.name}, so frames are skipped. Lower --size or --fps.")
            self._shedding, self._clock_start = True, self._connected_at
            self.skipped += 1
            return
        if self._shedding and not self._waiting.empty():
            self.skipped += 1
        else:
            self._waiting.put(decoded._replace(after_gap=decoded.after_gap or self._shedding))
            self._shedding = False


def _reason(error: av.FFmpegError | hls.FetchError) -> str:
    """Why a source failed. FFmpeg's own message has the whole address."""
    if isinstance(error, av.ExitError | av.BlockingIOError):
        return "it does not answer"
    return str(error.strerror if isinstance(error, av.FFmpegError) else error)


def _arrival_rate(packets: Iterator[av.Packet]) -> float:
    """The rate of a stream that states no times, such as a webcam's JPEGs. It uses up the first few."""
    start, arrivals = time.monotonic(), []
    for _ in packets:
        now = time.monotonic() - start
        if now > 0.3:  # The first come all at once, from buffers.
            arrivals.append(now)
        if len(arrivals) > 1 and now > 1.5:
            return (len(arrivals) - 1) / (now - arrivals[0])
    return 25.0
