import errno
import io
import itertools
import shutil
import signal
import time

import av
import numpy as np
import pytest

from precnet_keras.data_utils import InputError, read_footage
from precnet_keras.data_utils.readers import live
from tests.support.footage import numbered, write_video
from tests.support.streams import certified, piped_in, rtsp_session, serving, transport_stream, webcam_answer


@pytest.fixture(autouse=True)
def quick_retries(monkeypatch):
    monkeypatch.setattr(live, "_RETRY_SECONDS", 0.05)


def frames_of(source, **reading):
    return next(read_footage(source, **reading)[1]).frames


@pytest.mark.parametrize(
    ("source", "expected"),
    [
        *((each, True) for each in ("-", "camera:0", "/dev/video2", "RTSP://cam/1", "udp://cam:5000")),
        *((f"http://cam/{each}", True) for each in ("", "video.mjpg", "a.M3U8", "a.ts", "live.mp4?src=1")),
        *((each, False) for each in ("clip.mp4", "list.m3u8", "s3://bucket/a.ts", "http://host/CLIP.MP4")),
        ("https://host/X_test.hkl", False),
        (np.zeros(3), False),
    ],
)
def test_what_names_a_live_source(source, expected):
    assert live.is_live(source) == expected


def test_a_file_that_is_piped_in_at_full_speed_gives_every_third_frame_and_skips_none():
    with piped_in(transport_stream(numbered(150))), live.opened("-") as source:
        frames = [(time.sleep(0.002), frame)[1] for frame in frames_of(source)]
    assert [frame.index for frame in frames] == list(range(0, 150, 3))
    assert [frame.pixels.mean() for frame in frames] == pytest.approx(range(0, 150, 3), abs=1.5)
    assert [frame.seconds for frame in frames] == pytest.approx(np.arange(50) / 10)
    assert source.skipped == 0


def test_a_slow_reader_gets_runs_of_frames_and_the_rest_are_counted(capsys):
    seen, gaps = [], []
    with piped_in(transport_stream(numbered(200), 500), 500), live.opened("-") as source:
        for frame in frames_of(source, fps=500):
            seen.append(frame.index)
            gaps.append(source.after_gap)
            time.sleep(0.01)
    assert source.skipped == 200 - len(seen) > 0
    assert gaps[1:] == list(np.diff(seen) > 1)
    assert min(np.diff(np.flatnonzero(gaps), prepend=0)) >= 10
    assert f"skipped {source.skipped} frames" in capsys.readouterr().err


@pytest.mark.slow
def test_frames_that_come_late_and_all_at_once_are_not_blamed_on_the_reader():
    """As those of a segment do. The reader is ten times as quick as the frames' own clock."""
    chunks = transport_stream(numbered(100), 50)
    with piped_in([b"".join(chunks[:60]), b"".join(chunks[60:])], 0.4), live.opened("-") as source:
        count = len([time.sleep(0.002) for _ in frames_of(source, fps=50)])
    assert (count, source.skipped) == (100, 0)


@pytest.mark.filterwarnings("error")
def test_a_dropped_stream_is_taken_up_again_even_at_another_size():
    streams = [transport_stream(numbered(30)), [b"starting"], transport_stream(numbered(30, (32, 48)) + 100)]
    with serving(*streams) as (host, _), live.opened(f"tcp://{host}") as source:
        frames = [(each, source.after_gap) for each in itertools.islice(frames_of(source), 20)]
    levels = [*range(0, 30, 3), *range(100, 130, 3)]
    assert [frame.pixels.mean() for frame, _ in frames] == pytest.approx(levels, abs=1.5)
    assert [at for at, (_, gap) in enumerate(frames) if gap] == [10]
    assert (np.diff([frame.seconds for frame, _ in frames]) > 0).all()
    assert source.reconnections == 1


def test_a_file_on_a_server_ends_and_its_password_is_never_shown(capsys):
    body = b"".join(transport_stream(numbered(30)))
    answer = [b"HTTP/1.0 200 OK\r\nContent-Length: %d\r\n\r\n" % len(body), body]
    with serving(answer, http=True) as (host, requests), live.opened(f"http://me:s3cret@{host}/a") as source:
        [clip] = read_footage(source, size=(8, 8))[1]
        assert (clip.name, len(list(clip.frames))) == (f"http://{host}", 10)
    assert requests and "s3cret" not in capsys.readouterr().err


def test_an_rtsp_camera_gets_its_password_and_is_taken_up_again():
    sessions = [rtsp_session(numbered(60) + start, b"me:p@ss") for start in (0, 100)]
    with serving(*sessions) as (host, _), live.opened(f"rtsp://me:p%40ss@{host}/a") as source:
        levels = [frame.pixels.mean() for frame in itertools.islice(frames_of(source), 30)]
    assert levels == pytest.approx([*range(0, 60, 3), *range(100, 130, 3)], abs=1.5)
    assert (source.name, source.reconnections) == (f"rtsp://{host}", 1)


@pytest.mark.skipif(not shutil.which("openssl"), reason="needs openssl to make a certificate")
def test_a_server_must_have_a_certificate_that_is_trusted(tmp_path, monkeypatch):
    tls, certificate = certified(tmp_path, "camera")
    answer = [b"HTTP/1.0 200 OK\r\n\r\n", *transport_stream(numbered(30))]
    with serving(answer, answer, http=True, tls=tls) as (host, requests):
        address = f"https://{host}/live"
        with pytest.raises(InputError, match="cannot be read"):
            live.LiveSource(address).__enter__()
        assert not any(requests)
        monkeypatch.setenv("SSL_CERT_FILE", str(certificate))
        with live.opened(address) as source:
            assert next(iter(frames_of(source))).index == 0


@pytest.mark.skipif(not shutil.which("openssl"), reason="needs openssl to make a certificate")
@pytest.mark.parametrize("scheme", ["rtsps", "rtmps", "http"])
def test_no_protocol_and_no_redirection_reaches_a_server_that_is_not_trusted(tmp_path, scheme):
    with serving([], http=True, tls=certified(tmp_path, "camera")[0]) as (host, requests):
        moved = [b"HTTP/1.0 302 Found\r\nLocation: https://%s/a\r\n\r\n" % host.encode()]
        with serving(moved, http=True) as (first, _), pytest.raises(InputError, match="cannot be read"):
            live.LiveSource(f"{scheme}://{first if scheme == 'http' else host}/a/b").__enter__()
    assert not any(requests)


@pytest.mark.parametrize("form", ["http://me:s3cret@{}/a", "http://{}/a?pw=s3cret", "http://{}/pw=x@s3cret"])
def test_a_refusal_names_its_cause_and_not_the_password(form):
    with serving([b"HTTP/1.0 403 No\r\n\r\n"], http=True) as (host, _), pytest.raises(InputError) as caught:
        live.LiveSource(form.format(host)).__enter__()
    assert "403" in str(caught.value) and "s3cret" not in str(caught.value)
    assert caught.value.__context__ is None


@pytest.fixture
def camera(monkeypatch):
    """Make `camera:0` one that has no frame yet whenever `late(call)` says so, as one does on macOS."""
    real_open, openings, video = av.open, [], b"".join(transport_stream(numbered(90)))

    class Camera:
        def __init__(self, late):
            self._file = real_open(io.BytesIO(video))
            self._packets, self._late, self._calls = self._file.demux(), late, itertools.count()
            self.streams, self.format, self.size = self._file.streams, self._file.format, 0
            openings.append(self)

        def demux(self, stream):
            while not self._late(next(self._calls)):
                yield next(self._packets)
            raise av.BlockingIOError(errno.EAGAIN, "Resource temporarily unavailable")

        def __enter__(self):
            return self

        def __exit__(self, *_):
            self._file.close()

    def plug_in(late):
        monkeypatch.setattr(av, "open", lambda *_, **__: Camera(late))
        return openings

    return plug_in


@pytest.mark.parametrize("first", [0, 1])
def test_a_camera_that_has_no_frame_yet_is_waited_for(camera, first, capsys):
    openings = camera(lambda call: call % 3 == first)
    with live.opened("camera:0") as source:
        frames = [(each.pixels.mean(), source.after_gap) for each in itertools.islice(frames_of(source), 8)]
    assert [level for level, _ in frames] == pytest.approx(range(0, 24, 3), abs=1.5)
    assert len(openings) == 1 and not any(gap for _, gap in frames)
    assert "stopped" not in capsys.readouterr().err


def test_a_camera_that_never_has_a_frame_is_given_up(camera, monkeypatch):
    monkeypatch.setattr(live, "_PATIENCE_SECONDS", 0.1)
    camera(lambda call: True)
    with pytest.raises(InputError, match="camera:0 cannot be read: it does not answer"):
        live.LiveSource("camera:0").__enter__()


@pytest.mark.slow
def test_the_rate_of_a_webcam_that_states_no_times_is_measured():
    with (
        serving(webcam_answer(numbered(40) * 5), rate=10, http=True) as (host, _),
        live.opened(f"http://{host}/video") as source,
    ):
        levels = [frame.pixels.mean() for frame in itertools.islice(frames_of(source), 5)]
    assert np.diff(levels) == pytest.approx([5] * 4, abs=1.1)  # At FFmpeg's 25 fps, half would be lost.


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_ends_the_footage_and_raises_nothing(number):
    before = signal.getsignal(number)
    with serving(transport_stream(numbered(90))) as (host, _), live.opened(f"tcp://{host}") as source:
        for count, _ in enumerate(frames_of(source), 1):
            if count == 4:
                signal.raise_signal(number)
    assert count == 4 and signal.getsignal(number) == before


def test_a_playlist_on_disk_or_in_a_pipe_opens_no_address(tmp_path):
    with serving([b"HTTP/1.0 404 No\r\n\r\n"], http=True) as (host, requests):
        playlist = f"#EXTM3U\n#EXT-X-TARGETDURATION:1\n#EXTINF:1,\nhttp://{host}/a.ts\n#EXT-X-ENDLIST\n"
        for name in ("list.m3u8", "list.mp4"):
            (tmp_path / name).write_text(playlist)
            with pytest.raises(InputError, match="not a video"), live.opened(tmp_path / name) as source:
                read_footage(source)
        with piped_in([playlist.encode()]), pytest.raises(InputError, match="MPEG-TS"), live.opened("-"):
            pass
    assert not requests


def test_a_playlist_from_a_server_is_followed_but_not_to_a_local_file(tmp_path):
    own = write_video(tmp_path / "own.ts", numbered(30), 30, "libx264", "yuv420p")

    def answers(segment):
        text = f"#EXTM3U\n#EXT-X-TARGETDURATION:1\n#EXTINF:1,\n{segment}\n#EXT-X-ENDLIST\n".encode()
        head = b"HTTP/1.0 200 OK\r\nConnection: close\r\nContent-Length: %d\r\n\r\n"
        return [[head % len(body), body] for body in (text, own.read_bytes())]

    with serving(*answers("a.ts"), http=True) as (host, _), live.opened(f"http://{host}/a.m3u8") as source:
        assert len(list(frames_of(source))) == 10
    with serving(*answers(own.as_uri()), http=True) as (host, _), pytest.raises(InputError, match="be read"):
        live.LiveSource(f"http://{host}/a.m3u8").__enter__()
