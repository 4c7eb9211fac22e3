"""Race a preset against a ConvLSTM and a SimVP in plain PyTorch, which train four times as long with Adam.

    python benchmarks/moving_mnist.py MNIST
    python benchmarks/moving_mnist.py MNIST --tune 3

The score is the summed MSE of ten forecast frames, on clips of the test digits. `--tune` instead trains each
peer for so many minutes at several learning rates, and scores it on digits that are held out from training.
"""

import argparse
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

import precnet_keras as pk
from precnet_keras.cli import options
from precnet_keras.data_utils.generated import moving_mnist

SEEN, BATCH, PATCH = 10, 4, 4
_CLIMBING, _FALLING = 0.02, 0.6  # shares of a run, as in our own schedule


class ConvLSTM(nn.Module):
    """The size of `convlstm_small`. It returns its predictions of all frames but the first."""

    def __init__(self, width: int = 48, layers: int = 3) -> None:
        super().__init__()
        inputs = [PATCH**2, *[width] * (layers - 1)]
        self.gates = nn.ModuleList(nn.Conv2d(each + width, 4 * width, 3, padding=1) for each in inputs)
        self.decoder, self.width = nn.Conv2d(width, PATCH**2, 1), width
        for each in self.gates:
            nn.init.ones_(each.bias[width : 2 * width])

    def forward(self, seen: Tensor) -> Tensor:
        frames = F.pixel_unshuffle(seen[:, :, None], PATCH)
        zeros = frames.new_zeros(len(seen), *frames.shape[-2:], self.width).permute(0, 3, 1, 2)
        states, predictions = [(zeros, zeros)] * len(self.gates), []
        for t in range(2 * SEEN - 1):
            x = frames[:, t].contiguous(memory_format=torch.channels_last) if t < SEEN else predictions[-1]
            for i, (gates, (hidden, memory)) in enumerate(zip(self.gates, states, strict=True)):
                write, keep, candidate, read = gates(torch.cat([hidden, x], 1)).chunk(4, 1)
                memory = keep.sigmoid() * memory + write.sigmoid() * candidate.tanh()
                x = read.sigmoid() * memory.tanh()
                states[i] = x, memory
            predictions.append(self.decoder(x))
        return F.pixel_shuffle(torch.stack(predictions, 1), PATCH)[:, :, 0]


def _stage(inputs: int, width: int, stride: int = 1, enlarge: int = 1) -> nn.Module:
    convolution = nn.Conv2d(inputs, enlarge**2 * width, 3, stride, 1)
    shuffle = nn.PixelShuffle(enlarge) if enlarge > 1 else nn.Identity()
    return nn.Sequential(convolution, shuffle, nn.GroupNorm(2, width), nn.SiLU())


class _Block(nn.Module):
    def __init__(self, width: int, outputs: int) -> None:
        super().__init__()

        def depthwise(channels: int, size: int, dilation: int = 1) -> nn.Module:
            return nn.Conv2d(channels, channels, size, padding="same", dilation=dilation, groups=channels)

        self.normal, self.scales = nn.BatchNorm2d(width), nn.Parameter(torch.full((2, width, 1, 1), 0.01))
        self.attention = nn.Sequential(
            *(nn.Conv2d(width, width, 1), nn.GELU(), depthwise(width, 5), depthwise(width, 7, 3)),
            *(nn.Conv2d(width, 2 * width, 1), nn.GLU(1), nn.Conv2d(width, width, 1)),
        )
        self.perceptron = nn.Sequential(
            *(nn.BatchNorm2d(width), nn.Conv2d(width, 2 * width, 1), depthwise(2 * width, 3)),
            *(nn.GELU(), nn.Conv2d(2 * width, width, 1)),
        )
        self.last = nn.Identity() if outputs == width else nn.Conv2d(width, outputs, 1)

    def forward(self, x: Tensor) -> Tensor:
        normal = self.normal(x)
        x = x + self.scales[0] * (self.attention(normal) + normal)
        return self.last(x + self.scales[1] * self.perceptron(x))


class SimVP(nn.Module):
    """With gSTA, at the size of `simvp_small`. It returns the ten frames to come."""

    def __init__(self, spatial: int = 16, temporal: int = 96) -> None:
        super().__init__()
        widths = [SEEN * spatial, temporal, temporal, SEEN * spatial]
        self.first = _stage(1, spatial)
        self.encoder = nn.Sequential(*(_stage(spatial, spatial, stride) for stride in (2, 1, 2)))
        self.translator = nn.Sequential(*map(_Block, widths, widths[1:]))
        self.decoder = nn.Sequential(*(_stage(spatial, spatial, enlarge=each) for each in (2, 1, 2)))
        self.last = nn.Sequential(_stage(spatial, spatial), nn.Conv2d(spatial, 1, 1))

    def forward(self, seen: Tensor) -> Tensor:
        detail = self.first(seen.flatten(0, 1)[:, None])
        small = self.encoder(detail)
        stacked = small.reshape(len(seen), -1, *small.shape[2:]).contiguous(memory_format=torch.channels_last)
        small = self.translator(stacked).reshape(small.shape).contiguous(memory_format=torch.channels_last)
        return self.last(self.decoder(small) + detail).reshape(seen.shape)


PEERS: dict[str, tuple[type[nn.Module], float]] = {"ConvLSTM": (ConvLSTM, 6e-3), "SimVP": (SimVP, 3e-3)}
"""Each with the rate that `--tune` chose."""


def clips(make: Callable[..., np.ndarray], rng: np.random.Generator, count: int) -> Tensor:
    return torch.from_numpy(np.stack([make(rng, 2 * SEEN)[..., 0] for _ in range(count)])) / 255


def trained(kind: type[nn.Module], rate: float, minutes: float, mnist: Path) -> Callable[..., np.ndarray]:
    """A peer after so many minutes on fresh clips, as a forecaster."""
    torch.manual_seed(0)
    model, rng = kind().to(memory_format=torch.channels_last), np.random.default_rng(0)
    optimizer, make = (
        torch.optim.Adam(model.parameters(), fused=True),
        moving_mnist.generator(mnist, None).generate,
    )
    began, steps = time.monotonic(), 0
    while (done := (time.monotonic() - began) / 60 / minutes) < 1:
        optimizer.param_groups[0]["lr"] = rate * min(1, done / _CLIMBING, (1 - done) / _FALLING)
        batch = clips(make, rng, BATCH)
        predictions = model(batch[:, :SEEN])
        optimizer.zero_grad()
        F.mse_loss(predictions, batch[:, -predictions.shape[1] :]).backward()
        nn.utils.clip_grad_norm_(model.parameters(), 1.0)
        optimizer.step()
        steps += 1
    print(f"{kind.__name__} took {steps:,} steps at a rate of {rate:g}.", flush=True)
    model.eval()

    def forecast(seen: np.ndarray, steps: int) -> np.ndarray:
        with torch.inference_mode():
            return model(torch.tensor(seen[..., 0]))[:, -SEEN:, ..., None].clamp(0, 1).numpy()[:, :steps]

    return forecast


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("mnist", type=Path, help="the digits, as `precnet benchmark` takes them")
    parser.add_argument("--preset", default="precnet_patches_small")
    parser.add_argument(
        "--minutes", type=options.positive, default=5, help="ours; the peers get four times that"
    )
    parser.add_argument("--tune", type=options.positive, metavar="MINUTES")
    args = parser.parse_args()
    if args.tune:
        held_out = moving_mnist.generator(args.mnist, None).held_out
        seen, coming = np.split(clips(held_out, np.random.default_rng(1), 256).numpy()[..., None], 2, axis=1)
        for kind, _ in PEERS.values():
            for rate in (1.5e-3, 3e-3, 6e-3, 1.2e-2):
                errors = trained(kind, rate, args.tune, args.mnist)(seen, SEEN) - coming
                print(f"Summed MSE: {np.square(errors).sum(axis=(2, 3, 4)).mean():.1f}", flush=True)
        return
    with tempfile.TemporaryDirectory() as out:
        print(
            pk.benchmark("moving-mnist", args.preset, args.mnist, clips=2000, minutes=args.minutes, out=out)
        )
    peers = {name: trained(*peer, 4 * args.minutes, args.mnist) for name, peer in PEERS.items()}
    print(pk.benchmark("moving-mnist", peers, args.mnist, clips=2000))


if __name__ == "__main__":
    main()
