"""A camera's server on loopback, and a pipe, for tests of live sources."""

import base64
import http.server
import io
import os
import re
import socket
import ssl
import struct
import subprocess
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
        stream.codec_context.height, stream.codec_context.width = frames.shape[1:3]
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


def rtsp_session(frames, login):
    """A function that answers a client as a camera does, and then returns the frames as RTP packets."""
    codec = av.CodecContext.create("libx264", "w")
    codec.height, codec.width, codec.pix_fmt, codec.framerate = *frames.shape[1:3], "yuv420p", 30
    codec.options, chunks = {"tune": "zerolatency", "qp": "0"}, []
    for number, pixels in enumerate(frames):
        [packet] = codec.encode(av.VideoFrame.from_ndarray(pixels, "rgb24"))
        for unit in re.split(b"\0?\0\0\1", bytes(packet))[1:]:
            head = struct.pack(">BBHII", 0x80, 96, len(chunks), 3000 * number, 1)
            chunks.append(struct.pack(">cBH", b"$", 0, len(head + unit)) + head + unit)
    description = b"v=0\r\nt=0 0\r\nm=video 0 RTP/AVP 96\r\na=rtpmap:96 H264/90000\r\na=control:video\r\n"

    def answer(client):
        request = b""
        while not request.startswith(b"PLAY"):
            request = client.recv(4096)
            status = b"200 OK" if base64.b64encode(login) in request else b"401 Unauthorized"
            body = description if request.startswith(b"DESCRIBE") else b""
            client.sendall(
                b"RTSP/1.0 %s\r\n%s\r\nSession: 1\r\n" % (status, re.search(rb"CSeq: \d+", request)[0])
                + b'WWW-Authenticate: Basic realm="cam"\r\nTransport: RTP/AVP/TCP;interleaved=0-1\r\n'
                + b"Content-Length: %d\r\n\r\n%s" % (len(body), body)
            )
        return chunks

    return answer


def _send(write, chunks, rate):
    start = time.monotonic()
    for number, chunk in enumerate(chunks):
        time.sleep(max(0, start + number / rate - time.monotonic()))
        write(chunk)


@contextmanager
def serving(*connections, rate=1e9, http=False, tls=None):
    """Yield `host:port`, and the requests so far. Each connection gets its list of chunks, or a function."""
    requests = []

    def serve():
        for chunks in connections:
            with suppress(OSError):
                client = server.accept()[0]
                with tls.wrap_socket(client, server_side=True) if tls else client as client:
                    if callable(chunks):
                        chunks = chunks(client)
                    requests.append(client.recv(4096) if http else b"")
                    _send(client.sendall, chunks, rate)

    with socket.create_server(("127.0.0.1", 0)) as server:
        threading.Thread(target=serve, daemon=True).start()
        yield f"127.0.0.1:{server.getsockname()[1]}", requests


@contextmanager
def web_server(answer, tls=None):
    """Yield an address, and the paths asked for. `answer(request)` is a body or (status, headers, body)."""
    paths = []

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            paths.append(self.path)
            found = answer(self)
            status, headers, body = (200, {}, found) if isinstance(found, bytes) else found
            self.send_response(status)
            if body.startswith(b"#EXTM3U"):
                self.send_header("Content-Type", "application/vnd.apple.mpegurl")
            for header in (headers | {"Content-Length": len(body)}).items():
                self.send_header(*header)
            with suppress(OSError):
                self.end_headers()
                self.wfile.write(body)

        def log_message(self, *_):
            pass

    with http.server.HTTPServer(("127.0.0.1", 0), Handler) as server:
        if tls:
            server.socket = tls.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        try:
            yield f"http{'s' if tls else ''}://127.0.0.1:{server.server_port}", paths
        finally:
            server.shutdown()


def certified(folder, name):
    """A server's TLS context, and the file of its self-signed certificate for 127.0.0.1."""
    key, certificate = folder / f"{name}.key", folder / f"{name}.pem"
    command = "openssl req -x509 -newkey rsa:2048 -nodes -addext subjectAltName=IP:127.0.0.1"
    files = ["-subj", f"/CN={name}", "-keyout", key, "-out", certificate]
    subprocess.run([*command.split(), *files], check=True, capture_output=True)
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(certificate, key)
    return tls, certificate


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
