"""HTTP Live Streaming. FFmpeg follows the playlists, and Python fetches all that they name.

FFmpeg does not hand its TLS options on to the segments, so it would fetch them from a server that it has not
verified.
"""

import base64
import io
import re
import string
import zlib
from collections import deque
from collections.abc import Iterable, Iterator
from http.client import HTTPException
from urllib import request
from urllib.error import URLError
from urllib.parse import quote, unquote, urljoin, urlsplit

import av
from av.container import InputContainer

from precnet_keras.data_utils.readers import video
from precnet_keras.data_utils.types import SOFTWARE

_OPTIONS = {
    "format_whitelist": ",".join((*video.CONTAINERS, "aac", "hls")),
    "http_persistent": "0",  # These two need FFmpeg's own connections.
    "http_multiple": "0",
    # A playlist is reloaded twice in a segment's time. One that gains nothing in so many reloads has stopped.
    "m3u8_hold_counters": "8",
    "max_reload": "100",
}
_MOST_FAILURES = 3  # in a row. FFmpeg passes over a segment or a variant that is missing.
_REMEMBERED = 10_000  # packets, which is more than the three segments that a connection starts with


class FetchError(Exception):
    """A playlist or a segment could not be had. The message gives the cause, and no address."""


class Client:
    """Reads one stream, over as many connections as it takes.

    Args:
        timeout: The seconds to wait for a server. The wait for a new segment is as long as its playlist says.
    """

    def __init__(self, address: str, timeout: float) -> None:
        self._address, self._timeout = address, timeout
        self._failures: list[str] = []
        self._played: deque[tuple[int | None, int]] = deque(maxlen=_REMEMBERED)
        self._passwords = request.HTTPPasswordMgrWithDefaultRealm()
        self._opener = request.OpenerDirector()
        self._opener.addheaders = [("User-Agent", SOFTWARE)]
        for handler in (  # There is none for a local file.
            *(request.ProxyHandler(), request.HTTPHandler(), request.HTTPSHandler()),
            *(request.HTTPBasicAuthHandler(self._passwords), request.HTTPDigestAuthHandler(self._passwords)),
            *(request.HTTPRedirectHandler(), request.HTTPCookieProcessor()),
            *(request.HTTPErrorProcessor(), request.HTTPDefaultErrorHandler(), request.UnknownHandler()),
        ):
            self._opener.add_handler(handler)

    def connect(self) -> InputContainer:
        """Open the stream, a few segments before its end if it is live."""
        self._failures.clear()
        try:
            return video.open_container(self._address, "hls", container_options=_OPTIONS, io_open=self._open)
        except av.FFmpegError:
            self._require_fetched()
            raise

    def unplayed(self, packets: Iterable[av.Packet]) -> Iterator[av.Packet]:
        """A connection's packets, from the first that no earlier connection has given."""
        earlier = set(self._played)
        for packet in packets:
            key = packet.pts, zlib.crc32(bytes(packet))
            if key not in earlier:
                earlier.clear()
                self._played.append(key)
                yield packet
        self._require_fetched()

    def _require_fetched(self) -> None:
        if self._failures:
            raise FetchError(self._failures[0]) from None

    def _open(self, address: str, flags: int, options: dict[str, str]) -> io.BytesIO:
        """What FFmpeg asks for. PyAV cannot pass an error on to it, so a failure gives an empty file."""
        try:
            if len(self._failures) < _MOST_FAILURES:
                return io.BytesIO(self._fetch(address, options))
        except URLError as error:
            self._failures.append(str(error) if hasattr(error, "code") else str(error.reason))
        except (OSError, HTTPException, ValueError, av.FFmpegError) as error:
            self._failures.append(getattr(error, "strerror", None) or "it gives no whole answer")
        return io.BytesIO()

    def _fetch(self, address: str, options: dict[str, str]) -> bytes:
        parts = urlsplit(quote(address.removeprefix("crypto+"), string.punctuation))
        plain = parts._replace(netloc=parts.netloc.rpartition("@")[2])
        if parts.username:
            login = unquote(parts.username), unquote(parts.password or "")
            self._passwords.add_password(None, f"{plain.scheme}://{plain.netloc}", *login)
        start, stop = int(options.get("offset", 0)), int(options.get("end_offset", 0))
        headers = {"Range": f"bytes={start}-{stop - 1}"} if stop else {}
        with self._opener.open(request.Request(plain.geturl(), None, headers), None, self._timeout) as answer:
            body = answer.read()
        if body.startswith(b"#EXTM3U"):
            return _with_whole_addresses(body, answer.url)
        if stop and answer.status != 206:  # The server sends the whole file.
            body = body[start:stop]
        self._failures.clear()
        return _decrypted(body, options) if address.startswith("crypto+") else body


def _with_whole_addresses(playlist: bytes, address: str) -> bytes:
    """FFmpeg does not learn of a redirection, and would seek the segments beside the address it asked for."""
    names = r'(?m)^[^#\s][^\r\n]*|(?<=URI=")[^"]+'
    return re.sub(names, lambda name: urljoin(address, name[0]), playlist.decode()).encode()


def _decrypted(segment: bytes, options: dict[str, str]) -> bytes:
    """A segment that was encrypted with AES-128."""
    target = f"crypto:data:video/mp2t;base64,{base64.b64encode(segment).decode()}"
    secrets = {"key": options["key"], "iv": options["iv"], "protocol_whitelist": "crypto,data"}
    with video.open_container(target, "data", container_options=secrets) as container:
        return b"".join(map(bytes, container.demux()))
