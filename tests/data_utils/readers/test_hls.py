import base64
import io
import itertools
import shutil
import subprocess

import av
import pytest

from precnet_keras.data_utils import InputError, read_footage
from precnet_keras.data_utils.readers import live
from tests.support.footage import numbered
from tests.support.streams import certified, web_server

needs_openssl = pytest.mark.skipif(not shutil.which("openssl"), reason="needs openssl")
MISSING = 404, {}, b""


@pytest.fixture(autouse=True)
def quick_retries(monkeypatch):
    monkeypatch.setattr(live, "_RETRY_SECONDS", 0.05)


def segments(count, frames=10, rate=10):
    """Files of MPEG-TS by their paths, each from a key frame on. A frame's level is its number."""
    buffer, ends = io.BytesIO(), [0]
    with av.open(buffer, "w", "mpegts", container_options={"flush_packets": "1"}) as container:
        stream = container.add_stream("libx264", rate, {"tune": "zerolatency", "qp": "0", "g": str(frames)})
        stream.codec_context.height, stream.codec_context.width = 16, 24
        for pixels in numbered(count * frames):
            container.mux(stream.encode(av.VideoFrame.from_ndarray(pixels, "rgb24")))
            ends.append(buffer.tell())
    cuts = [*ends[:-1:frames], None]
    return {f"/{n}.ts": buffer.getvalue()[cuts[n] : cuts[n + 1]] for n in range(count)}


def playlist(names, seconds=1, ended=True, head=""):
    entries = "".join(f"#EXTINF:{seconds},\n{name}\n" for name in names)
    return f"#EXTM3U\n#EXT-X-TARGETDURATION:{seconds}\n{head}{entries}{'#EXT-X-ENDLIST' * ended}\n".encode()


def levels(address, count=None):
    with live.opened(address) as source:
        frames = next(read_footage(source, fps=100)[1]).frames
        return [frame.pixels.mean() for frame in itertools.islice(frames, count)], source


def in_order(count):
    return pytest.approx(range(count), abs=1.5)


@pytest.mark.slow
def test_segments_that_are_longer_than_the_patience_are_waited_for(monkeypatch, capsys):
    """At a twentieth of the scale: the next segment takes four times as long as a server may be silent."""
    monkeypatch.setattr(live, "_PATIENCE_SECONDS", 0.5)
    files, reloads = segments(5, 20), itertools.count(3)

    def answer(request):
        return files.get(request.path) or playlist(list(files)[: next(reloads)], 2, ended=False)

    with web_server(answer) as (server, paths):
        found, source = levels(f"{server}/a.m3u8", 90)
    assert found == in_order(90) and (source.reconnections, source.skipped) == (0, 0)
    assert paths.count("/2.ts") == 1 and "stopped" not in capsys.readouterr().err


@pytest.mark.slow
def test_nothing_is_played_twice_after_a_break():
    """The playlist is away once its three segments are fetched, and comes back with one more at a time."""
    files, counts = segments(5, 20, 20), itertools.chain([0, 0, 4], itertools.repeat(5))

    def answer(request):
        if request.path in files:
            return files[request.path]
        count = next(counts) if "/2.ts" in paths else 3
        return playlist(list(files)[:count], ended=False) if count else MISSING

    with web_server(answer) as (server, paths):
        found, source = levels(f"{server}/a.m3u8", 90)
    assert found == in_order(90) and source.reconnections == 1
    assert paths.count("/2.ts") > 1


@needs_openssl
@pytest.mark.parametrize("name", ["a.m3u8", "live"])
def test_every_server_that_a_playlist_names_must_be_trusted(tmp_path, monkeypatch, name):
    (own, certificate), (other, _) = certified(tmp_path, "own"), certified(tmp_path, "other")
    monkeypatch.setenv("SSL_CERT_FILE", str(certificate))
    files = segments(2)

    def read_from(tls):
        with web_server(lambda request: files[request.path], tls) as (store, asked):
            body = playlist(store + path for path in files)
            with web_server(lambda _: body, own) as (server, _):
                try:
                    return levels(f"{server}/{name}")[0], asked
                except InputError as error:
                    return str(error), asked

    message, asked = read_from(other)
    assert not asked and "certificate verify failed" in message
    assert read_from(own)[0] == in_order(20)


def test_a_password_a_cookie_and_a_redirection_are_followed():
    files = segments(2)
    files = {f"/b{path}": body for path, body in files.items()} | {
        "/b/all.m3u8": b"#EXTM3U\n#EXT-X-STREAM-INF:BANDWIDTH=1000\nlow.m3u8\n",
        "/b/low.m3u8": playlist(path[1:] for path in files),
    }

    def answer(request):
        if request.headers["Authorization"] != f"Basic {base64.b64encode(b'me:p@ss').decode()}":
            return 401, {"WWW-Authenticate": 'Basic realm="cam"'}, b""
        if request.path == "/a.m3u8":
            return 302, {"Location": "/b/all.m3u8", "Set-Cookie": "seen=1; Path=/"}, b""
        return files[request.path] if request.headers["Cookie"] == "seen=1" else MISSING

    with web_server(answer) as (server, _):
        assert levels(f"{server.replace('//', '//me:p%40ss@')}/a.m3u8")[0] == in_order(20)


@needs_openssl
def test_encrypted_segments_are_read():
    key = bytes(range(16))
    command = ["openssl", "enc", "-aes-128-cbc", "-K", key.hex(), "-iv", key[::-1].hex()]
    files = {path: subprocess.check_output(command, input=body) for path, body in segments(2).items()}
    head = f'#EXT-X-KEY:METHOD=AES-128,URI="key",IV=0x{key[::-1].hex()}\n'
    files |= {"/a.m3u8": playlist(files, head=head), "/key": key}
    with web_server(lambda request: files[request.path]) as (server, _):
        assert levels(f"{server}/a.m3u8")[0] == in_order(20)


@pytest.mark.parametrize("obeyed", [True, False])
def test_segments_may_be_ranges_of_one_file(obeyed):
    parts = list(segments(3).values())
    names = [f"#EXT-X-BYTERANGE:{len(part)}\nall.ts" for part in parts[:2]]
    files = {"/all.ts": b"".join(parts), "/a.m3u8": playlist(names)}

    def answer(request):
        if not obeyed or request.path == "/a.m3u8":
            return files[request.path]
        first, last = map(int, request.headers["Range"].removeprefix("bytes=").split("-"))
        return 206, {"Content-Range": f"bytes {first}-{last}/*"}, files[request.path][first : last + 1]

    with web_server(answer) as (server, _):
        assert levels(f"{server}/a.m3u8")[0] == in_order(20)


def test_a_recording_that_lacks_its_last_segment_is_cut_off():
    files = segments(2) | {"/a.m3u8": playlist(["0.ts", "1.ts", "2.ts"])}
    with (
        web_server(lambda request: files.get(request.path, MISSING)) as (server, _),
        pytest.raises(InputError, match=r"cut off: .*404"),
    ):
        levels(f"{server}/a.m3u8")
