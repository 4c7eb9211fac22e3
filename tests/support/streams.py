"""A camera's server on loopback, and a pipe, for tests of live sources."""

import io
import os
import socket
import threading
import time
from contextlib import contextmanager, suppress

import av
from PIL import Image


def transport_stream(frames, rate=30):
    """Lossless H.264 in MPEG-TS, as a list of the bytes to send for each frame."""
    buffer, ends = io.BytesIO(), [0]
    with av.open(buffer, "w", "mpegts", container_options={"flush_packets": "1"}) as container:
        stream = container.add_stream("libx264", rate, {"tune": "zerolatency", "qp": "0"})
        stream.height, stream.width = frames.shape[1:3]
        for pixels in frames:
            container.mux(stream.encode(av.VideoFrame.from_ndarray(pixels, "rgb24")))
            ends.append(buffer.tell())
    return [buffer.getvalue()[start:stop] for start, stop in zip(ends, [*ends[1:-1], None], strict=False)]


def webcam_answer(frames):
    """An HTTP answer of JPEGs that replace one another, as a list of the bytes to send for each frame."""
    parts = []
    for pixels in frames:
        Image.fromarray(pixels).save(jpeg := io.BytesIO(), "JPEG")
        head = b"--frame\r\nContent-Type: image/jpeg\r\nContent-Length: %d\r\n\r\n" % jpeg.tell()
        parts.append(head + jpeg.getvalue() + b"\r\n")
    start = b"HTTP/1.0 200 OK\r\nContent-Type: multipart/x-mixed-replace; boundary=frame\r\n\r\n"
    return [start + parts[0], *parts[1:]]


def _send(write, chunks, rate):
    start = time.monotonic()
    for number, chunk in enumerate(chunks):
        time.sleep(max(0, start + number / rate - time.monotonic()))
        write(chunk)


@contextmanager
def serving(*connections, rate=1e9, http=False, tls=None):
    """Yield `host:port`, and the requests so far. Each connection gets its list of chunks, and is closed."""
    requests = []

    def serve():
        for chunks in connections:
            with suppress(OSError):
                client = server.accept()[0]
                with tls.wrap_socket(client, server_side=True) if tls else client as client:
                    requests.append(client.recv(4096) if http else b"")
                    _send(client.sendall, chunks, rate)

    with socket.create_server(("127.0.0.1", 0)) as server:
        threading.Thread(target=serve, daemon=True).start()
        yield f"127.0.0.1:{server.getsockname()[1]}", requests


@contextmanager
def piped_in(chunks, rate=1e9):
    """Make these chunks the standard input of this process."""
    (reading, writing), before = os.pipe(), os.dup(0)

    def feed():
        with suppress(OSError), open(writing, "wb", buffering=0) as pipe:
            _send(pipe.write, chunks, rate)

    os.dup2(reading, 0)
    threading.Thread(target=feed, daemon=True).start()
    try:
        yield
    finally:
        os.dup2(before, 0)
        os.close(before)
        os.close(reading)
