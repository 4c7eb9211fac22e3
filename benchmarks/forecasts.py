"""Score a model's uncertainty, and its next frames at any size beside those of OpenCV's DIS flow."""

import argparse
from collections import deque
from itertools import islice

import cv2
import numpy as np
from scipy.stats import spearmanr
from skimage.measure import block_reduce

import precnet_keras as pk
from precnet_keras.cli import options
from precnet_keras.data_utils import read_footage
from precnet_keras.inference.unit_stream import NetworkStream
from precnet_keras.metrics import mse, ssim

SETTLING, PATCH = 10, 8


def extrapolated(before: np.ndarray, now: np.ndarray) -> np.ndarray:
    """The newer of two 8-bit frames, moved on along the flow between them."""
    dis = cv2.DISOpticalFlow_create(cv2.DISOPTICAL_FLOW_PRESET_MEDIUM)
    dis.setFinestScale(0)
    flow = dis.calc(*(cv2.cvtColor(each, cv2.COLOR_RGB2GRAY) for each in (now, before)), None)
    source = flow + np.indices(flow.shape[:2], "float32")[::-1].transpose(1, 2, 0)
    return cv2.remap(np.float32(now / 255), source, None, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("footage", help="8-bit colour video, or a folder of it")
    parser.add_argument("--model", default="precnet_motion")
    parser.add_argument("--size", type=options.size, default=(128, 160), metavar="HxW")
    parser.add_argument("--frames", type=options.count, help="the most to read of each recording")
    parser.add_argument("--every", type=options.count, default=1, help="score every so many frames")
    args = parser.parse_args()

    stream = NetworkStream(pk.load_model(args.model), ["Ahat0", "uncertainty"])
    scores, ranks, patches = [], [], []
    for clip in read_footage(args.footage, size=args.size)[1]:
        stream.reset()
        last, own = deque[np.ndarray](maxlen=2), []
        for t, frame in enumerate(islice(clip.frames, args.frames)):
            units, actual = stream.step(frame.pixels), np.float32(frame.pixels / 255)
            if t >= SETTLING and t % args.every == 0:
                guesses = units["Ahat0"], extrapolated(*last), np.float32(last[1] / 255)
                scores.append([(mse(each, actual), ssim(each, actual)) for each in guesses])
                maps = units["uncertainty"], np.abs(units["Ahat0"] - actual).mean(axis=-1, keepdims=True)
                own.append([block_reduce(each[..., 0], PATCH, np.mean).ravel() for each in maps])
            last.append(frame.pixels)
        if own:
            patches.append(np.concatenate(own, axis=1))
            ranks.append(spearmanr(*patches[-1])[0])

    print(f"| {len(scores)} next frames | MSE | SSIM |\n|---|---|---|")
    for name, (error, similarity) in zip((args.model, "DIS", "Copy"), np.mean(scores, axis=0), strict=True):
        print(f"| {name} | {error:.6f} | {similarity:.3f} |")
    expected, found = np.concatenate(patches, axis=1)
    print(
        f"\nRank correlation of the uncertainty with the error, over {PATCH}x{PATCH} patches: "
        f"{spearmanr(expected, found)[0]:.2f} pooled, and {min(ranks):.2f} in the worst recording. "
        f"The mean uncertainty is {expected.mean() / found.mean():.2f} times the mean error."
    )


if __name__ == "__main__":
    main()
