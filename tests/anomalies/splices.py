"""Splice seeded events into real clips, and count what `surprise` finds: python -m tests.anomalies.splices"""

import sys
import tempfile
from pathlib import Path

import numpy as np
import skimage.data
from PIL import Image

import precnet_keras as pk
from precnet_keras.data_utils import read_footage

WHOLE, VISITORS = slice(None), "video/one-by-one-person-detection.mp4"
# The score was tuned on driving/train, bottle-detection.mp4, the simulator, and the visitors' first minute.
REPORTED = {
    "driving/test/drive_0013": WHOLE,
    "driving/test/drive_0009": WHOLE,
    "video/solidWhiteRight.mp4": WHOLE,
    VISITORS: slice(600, None),
}
KINDS = ["cut", "skip", "object"]
SKIPPED, LEAD, LEAST_CHANGE = 10, 14, 0.002


def read(folder, parts):
    clips = [next(read_footage(folder / name, size=(128, 160), report=lambda _: None)[1]) for name in parts]
    return [
        np.stack([frame.pixels for frame in clip.frames])[part]
        for clip, part in zip(clips, parts.values(), strict=True)
    ]


def splice(clips, seed, count=20):
    """One video and the frames of its events, which come 14 to 30 frames apart.

    A cut goes to the next clip, a skip drops a second, and an object is a patch of a photo that appears and
    stays until the next cut. A skip in a scene that stands still changes nothing, so it is put off until the
    two frames that it joins differ by an MSE of 0.002.
    """
    rng = np.random.default_rng(seed)
    frames, events, objects, source, at = [], [], [], -1, 0
    kinds = ["cut"] + [KINDS[(n + 1) % 3] for n in range(count)]
    runs = rng.integers(LEAD, 31, len(kinds))
    for n, (kind, run) in enumerate(zip(kinds, runs, strict=True)):
        if kind == "cut":
            # This scene must last through a skip and an object as well.
            lengths = runs[n : n + 3]
            for _ in range(10_000):
                choice = rng.integers(len(clips))
                clip = clips[choice]
                if choice == source or len(clip) <= lengths.sum() + SKIPPED:
                    continue
                at = rng.integers(len(clip) - lengths.sum() - SKIPPED)
                if np.mean((clip[at + run - 1] / 255 - clip[at + run + SKIPPED] / 255) ** 2) > LEAST_CHANGE:
                    break
            source, objects = choice, []
        elif kind == "skip":
            at += SKIPPED
        else:
            side, photo = int(rng.integers(16, 33)), rng.choice(["astronaut", "coffee", "chelsea", "rocket"])
            patch = Image.fromarray(getattr(skimage.data, photo)()).resize((side, side))
            objects.append((np.asarray(patch), *rng.integers(0, (128 - side, 160 - side))))
        events.append((len(frames), kind))
        for frame in clips[source][at : at + run].copy():
            for patch, top, left in objects:
                frame[top : top + len(patch), left : left + len(patch)] = patch
            frames.append(frame)
        at += run
    return np.stack(frames), events[1:]


def measure(shared, parts, seeds):
    """For each seed: the kinds of the events missed, the number of false alarms, and the minutes of video."""
    clips, model = read(shared / "data", parts), pk.load_model("precnet_motion")
    results = []
    for seed in seeds:
        frames, events = splice(clips, seed)
        with tempfile.TemporaryDirectory() as folder:
            found = np.array([event.frame for event in pk.surprise(frames, Path(folder, "out"), model)])
        near = np.abs(found[:, None] - [at for at, _ in events]) <= 1
        missed = [kind for (_, kind), hit in zip(events, near.any(axis=0), strict=True) if not hit]
        results.append((missed, int((~near.any(axis=1)).sum()), len(frames) / 600))
    return results


if __name__ == "__main__":
    seeds = list(map(int, sys.argv[1:] or ["200"]))
    results = measure(Path(__file__).parents[3] / "shared", REPORTED, seeds)
    for seed, (missed, alarms, minutes) in zip(seeds, results, strict=True):
        print(f"Seed {seed}: missed {missed} of 20 events; {alarms} false alarms in {minutes:.2f} minutes")
