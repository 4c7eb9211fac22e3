"""How well and how fast `precnet surprise` watches a camera. Run it on an idle machine, from the repository.

    python benchmarks/watch.py --walkway walkway

Parts:
    walkway   Frame AUC on a folder with `normal/`, `test/` and `labels.csv`.
    light     Scores of the shortest normal clip of that folder, when its light changes or its view is lost.
    staged    Frame AUC on simulated roads, for each kind of anomaly, and how many of them raise an event.
    alarms    False alarms in ten minutes of a simulated road, and of a square with people.
    live      720p at 30 fps through a pipe and from a server that restarts: skipped frames and delay.
    memory    Resident memory after 1,000 and after 10,000 frames of 720p from a pipe.
    overlap   The share of a long 720p video's time that the slower of decoding and the network accounts for.
"""

import argparse
import contextlib
import csv
import functools
import itertools
import json
import signal
import socket
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Iterator
from fractions import Fraction
from pathlib import Path
from typing import IO, Any

import av
import numpy as np
import psutil
from fixed_cameras import ANOMALIES, Camera
from scipy import ndimage

import precnet_keras as pk
from precnet_keras.anomalies.normal import HOLD
from precnet_keras.anomalies.watching import whole_video
from precnet_keras.data_utils.transforms import resize

CAMERAS = (10, 11)  # Cameras 0 and 1 were used to choose the method.
NORMAL_SECONDS, TAKES = 120, 3
RATES = (10, 30, 60)
LOOP, APPEARS = 300, 210  # The 720p clip's frames, and the one in which an object appears.


@functools.cache
def model() -> Any:
    return pk.load_model(args.model)


@functools.cache
def learned(place: str, number: int) -> tuple[Camera, Path, pk.Normal]:
    """A camera, the folder of its footage, and what is normal for it."""
    camera, folder = Camera(place, number), args.footage / f"{place}{number}"
    camera.film(camera.normal(0, NORMAL_SECONDS), folder / "normal" / "0.mp4")
    return camera, folder, pk.Normal.learn(folder / "normal", model())


def scratch() -> Path:
    return Path(tempfile.mkdtemp(dir=temporary), "out")


def graded(title: str, source: Path, normal: Any, labels: Path) -> None:
    found = pk.surprise(source, scratch(), model(), normal=normal, labels=labels)
    with labels.open() as file:
        marked = [(row["recording"], int(row["first"]), int(row["last"])) for row in csv.DictReader(file)]
    meets = np.array(
        [
            [
                name == each.recording and each.frame <= last and each.last_frame >= first
                for name, first, last in marked
            ]
            for each in found
        ],
        bool,
    ).reshape(len(found), len(marked))
    (auc, precision), baseline = found.accuracy.values()
    print(
        f"{title}: AUC {auc:.3f} and average precision {precision:.3f}; frame differencing "
        f"{baseline.auc:.3f} and {baseline.average_precision:.3f}. {meets.any(axis=0).sum()} of "
        f"{len(marked)} raised an event, with {(~meets.any(axis=1)).sum()} false alarms."
    )


def walkway() -> None:
    if args.walkway:
        graded("Walkway", args.walkway / "test", args.walkway / "normal", args.walkway / "labels.csv")


def altered(frames: np.ndarray, start: int) -> Iterator[tuple[str, np.ndarray]]:
    """The frames with their light changed, or their view lost, from frame `start` on."""
    count, height, width, _ = frames.shape
    since, y, x = np.ogrid[-start : count - start, :height, :width]
    x, y = x / width, y / width
    across = since / 30 - 0.3  # A shadow crosses the picture in three seconds.

    def shaded(cover: np.ndarray) -> np.ndarray:
        return frames * (1 - 0.4 * cover[..., None])

    changed = {
        "Unchanged": frames,
        "Dimmed to 0.7": 0.7 * frames,
        "Dimmed to 0.25": 0.25 * frames,
        "Brightened to 1.6": 1.6 * frames,
        "Gamma of 0.8": 255 * (frames / 255) ** 0.8,
        "A cloud's shadow": shaded(np.exp(-((x - across) ** 2 + (y - 0.37) ** 2) / (2 * 0.12**2))),
        "A shadow with a soft edge": shaded(np.clip(0.5 + (across - x - 0.3 * y) / 0.1, 0, 1)),
        "A shadow with a hard edge": shaded(across > x + 0.3 * y),
        "Black": 0 * frames,
        "Covered": np.random.default_rng(0).normal(40, 2, frames.shape),
        "Half covered": np.where(x[..., None] < 0.5, 30, frames),
        "Out of focus": ndimage.gaussian_filter(frames, (0, height / 60, height / 60, 0)),
        "Turned by 90 degrees": np.stack([resize(np.rot90(each), (height, width)) for each in frames]),
        "Shifted by a tenth": np.roll(frames, width // 10, axis=2),
    }
    for name, each in changed.items():
        yield name, np.where(since[..., None] < 0, frames, each).clip(0, 255).round().astype(np.uint8)


def light() -> None:
    if not args.walkway:
        return
    recordings = {}
    for path in (args.walkway / "normal").iterdir():
        with av.open(str(path)) as movie:
            recordings[path] = np.stack([each.to_ndarray(format="rgb24") for each in movie.decode(video=0)])
    held_out, *_, longest = sorted(recordings, key=lambda path: len(recordings[path]))
    monitor, start = pk.Monitor(model(), longest), 15
    print(f"Learned from {longest.name}, with a threshold of {monitor.threshold:.2f}.")
    for name, frames in altered(recordings[held_out], start):
        monitor.reset()
        scores = np.array([monitor.observe(frame).score for frame in frames])[start:]
        print(f"  {name}: at most {scores.max():.2f}; {np.mean(scores >= monitor.threshold):.0%} reach it.")


def staged() -> None:
    for number in CAMERAS:
        camera, folder, normal = learned("road", number)
        camera.stage(folder, TAKES)
        for kind in ANOMALIES["road"]:
            graded(f"Camera {number}, {kind}", folder / kind, normal, folder / f"{kind}.csv")


def alarms() -> None:
    for place in args.places:
        (camera, folder, normal), out = learned(place, CAMERAS[0]), scratch()
        for take in (1, 2):
            camera.film(camera.normal(take, 300), folder / "later" / f"{take}.mp4")
        found = pk.surprise(folder / "later", out, model(), normal=normal)
        with (out / "surprise.csv").open() as file:
            scores = np.array([float(row["score"]) for row in csv.DictReader(file)])
        print(f"Ten normal minutes of a {place}: {len(found)} events by default.")
        print(f"  Aspects: {', '.join(normal.exemplars)}.")
        for rate in RATES:
            above = np.flatnonzero(scores >= normal.threshold(rate))
            count = (np.diff(above, prepend=-np.inf) > HOLD).sum()
            print(f"  Asked for {rate} false alarms an hour, or {rate / 6:.1f} in this time: got {count}.")


def enlarged(path: Path, take: int, seconds: int, repeats: int, appears: float = np.inf) -> Path:
    """Normal traffic at 720p, with each frame repeated. An object stands there from frame `appears` on."""
    if not path.exists():
        camera, rng = Camera("road", CAMERAS[0]), np.random.default_rng(0)
        path.parent.mkdir(parents=True, exist_ok=True)
        with av.open(str(path), "w") as movie:
            options = {"preset": "veryfast", "tune": "zerolatency", "g": "30", "b": "4M"}
            stream = movie.add_stream("libx264", 10 * repeats, options, height=720, width=1280)
            for number, frame in enumerate(camera.frames(camera.normal(take, seconds))):
                large = resize(frame, (720, 1280), "stretch")
                for repeat in range(repeats):
                    pixels = large + rng.integers(0, 2, (720, 1280, 1), np.uint8) * (large < 255)
                    if number * repeats + repeat >= appears:
                        pixels[520:640, 300:420] = (230, 30, 200)
                    movie.mux(stream.encode(av.VideoFrame.from_ndarray(pixels, "rgb24")))
            movie.mux(stream.encode())
    return path


def hd_clip() -> Path:
    return enlarged(args.footage / "720p.mp4", 3, LOOP // 30, 3, APPEARS)


def looped(target: IO[bytes] | str, kind: str, rate: int) -> Iterator[int]:
    """Write the 720p clip again and again. It yields each frame's number just before it writes that frame."""
    with (
        av.open(str(hd_clip())) as clip,
        av.open(target, "w", kind, container_options={"flush_packets": "1"}) as copy,
    ):
        stream = copy.add_stream_from_template(clip.streams.video[0])
        packets = [(bytes(each), each.is_keyframe) for each in clip.demux() if each.size]
        for number, (data, is_keyframe) in enumerate(itertools.cycle(packets)):
            yield number
            packet = av.Packet(data)
            packet.stream, packet.is_keyframe, packet.time_base = stream, is_keyframe, Fraction(1, rate)
            packet.pts, packet.dts, packet.duration = number, number, 1
            copy.mux(packet)


def send(target: IO[bytes], seconds: int) -> list[float]:
    """Send the clip in real time, and return when the object appeared in each loop."""
    start, appearances = time.monotonic(), []
    for number in itertools.islice(looped(target, "mpegts", 30), 30 * seconds):
        time.sleep(max(0, start + number / 30 - time.monotonic()))
        appearances += [start + number / 30] if number % LOOP == APPEARS else []
    return appearances


def launch(source: object, out: Path, *options: object) -> subprocess.Popen:
    words = [sys.executable, "-m", "precnet_keras", "surprise", source, "--out", out, "--model", args.model]
    pipe = subprocess.PIPE
    return subprocess.Popen(list(map(str, [*words, *options])), 0, stdin=pipe, stdout=pipe)


@functools.cache
def hd_normal() -> Path:
    path = scratch().with_suffix(".npz")
    pk.Normal.learn(enlarged(args.footage / "720p_normal.mp4", 0, 60, 1), model()).save(path)
    return path


def live_run(server: bool, *options: object) -> None:
    out, reported = scratch(), []
    listener = socket.create_server(("127.0.0.1", 0))
    port = listener.getsockname()[1]
    process = launch(f"tcp://127.0.0.1:{port}" if server else "-", out, *options)

    def listen() -> None:
        reported.extend(time.monotonic() for line in process.stdout if json.loads(line)["state"] == "start")

    threading.Thread(target=listen, daemon=True).start()
    appearances = []
    for seconds in (60, 20) if server else ():
        with listener, listener.accept()[0] as client, client.makefile("wb", 0) as target:
            appearances += send(target, seconds)
        time.sleep(3)
        listener = socket.create_server(("127.0.0.1", port))
    listener.close()
    if not server:
        appearances = send(process.stdin, 70)
    process.send_signal(signal.SIGINT)
    status, summary = process.wait(), json.loads((out / "summary.json").read_text())
    # In the first half minute the command starts, compiles the model and catches up.
    delays = [
        min((at - each for at in reported if 0 < at - each < 2.9), default=np.inf) for each in appearances[3:]
    ]
    print(
        f"{'Server' if server else 'Pipe'}, {'with' if options else 'without'} --normal: status {status}, "
        f"{summary['frames']} frames scored, {summary['skipped']} skipped, {summary['reconnections']} "
        f"reconnections. Seconds to report the object: {', '.join(f'{each:.2f}' for each in delays)}."
    )


def live() -> None:
    hd_clip()
    for server, options in itertools.product((False, True), ([], ["--normal", hd_normal()])):
        live_run(server, *options)


def memory() -> None:
    out = scratch()
    process, resident = launch("-", out, "--normal", hd_normal()), []
    threading.Thread(target=process.stdout.read, daemon=True).start()
    for number in looped(process.stdin, "mpegts", 10):
        if number % 20 == 0 and (out / "surprise.csv").exists():
            if (out / "surprise.csv").read_bytes().count(b"\n") > (1_000, args.frames)[len(resident)]:
                resident.append(psutil.Process(process.pid).memory_info().rss / 1e6)
            if len(resident) == 2:
                break
    process.send_signal(signal.SIGINT)
    process.wait()
    first, last = resident
    print(
        f"Memory: {first:.0f} MB at frame 1,000, {last:.0f} MB at {args.frames:,}: {last / first - 1:+.1%}."
    )


def overlap() -> None:
    path = scratch().with_suffix(".mp4")
    with contextlib.closing(looped(str(path), "mp4", 30)) as numbers:
        next(itertools.islice(numbers, 3 * args.video_frames, None))
    marks = [time.monotonic()]
    frames = [frame.pixels for frame in whole_video(model(), path).clips[0].frames]
    marks.append(time.monotonic())
    stream = pk.Stream(model())
    stream.step(frames[0])
    marks.append(time.monotonic())
    for frame in frames:
        stream.step(frame)
    marks.append(time.monotonic())
    launch(path, scratch()).communicate()
    decoding, _, network, whole = np.diff([*marks, time.monotonic()])
    print(
        f"{len(frames) / 600:g} minutes of 720p: decoding alone {decoding:.1f} s, the warm network alone "
        f"{network:.1f} s, the whole command {whole:.1f} s. The slower is "
        f"{max(decoding, network) / whole:.0%} of it."
    )


PARTS = {part.__name__: part for part in (walkway, light, staged, alarms, live, memory, overlap)}

parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
parser.add_argument("--parts", nargs="+", choices=PARTS, default=list(PARTS))
parser.add_argument("--model", default="precnet_motion")
parser.add_argument("--walkway", type=Path, metavar="DIR", help="for `walkway` and `light`, which need it")
parser.add_argument(
    "--footage", type=Path, metavar="DIR", help="keep the simulated footage here for next time"
)
parser.add_argument("--places", nargs="+", choices=ANOMALIES, default=list(ANOMALIES), help="for `alarms`")
parser.add_argument("--frames", type=int, default=10_000, help="for `memory` (default: %(default)s)")
parser.add_argument(
    "--video-frames", type=int, default=3_000, help="for `overlap`, at 10 fps (default: %(default)s)"
)
args = parser.parse_args()
with tempfile.TemporaryDirectory() as temporary:
    args.footage = args.footage or Path(temporary)
    for name in args.parts:
        PARTS[name]()
        sys.stdout.flush()
