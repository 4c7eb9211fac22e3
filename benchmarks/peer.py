"""The yardstick: PreCNet in plain PyTorch, with fused gates, channels last and no wasted last phase."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

State = tuple[list[Tensor], list[Tensor], list[Tensor], list[Tensor], Tensor]


def _error(prediction: Tensor, target: Tensor) -> Tensor:
    return F.relu(torch.cat([prediction - target, target - prediction], 1))


def _lstm(conv: nn.Module, hidden: Tensor, memory: Tensor, error: Tensor) -> tuple[Tensor, Tensor]:
    i, f, c, o = conv(torch.cat([hidden, error], 1)).chunk(4, 1)
    i, f, o = ((0.2 * gate + 0.5).clamp(0, 1) for gate in (i, f, o))
    memory = f * memory + i * torch.tanh(c)
    return o * torch.tanh(memory), memory


class Peer(nn.Module):
    """PreCNet with the given `R_stack_sizes`, on RGB frames as (batch, time, 3, height, width)."""

    def __init__(self, sizes: Sequence[int]) -> None:
        super().__init__()
        self.R, self.A = list(sizes), [3, *sizes[:-1]]
        above = [*self.A[1:], self.A[-1]]

        def convs(inputs: Sequence[int], outputs: Sequence[int]) -> nn.ModuleList:
            return nn.ModuleList(nn.Conv2d(i, o, 3, padding=1) for i, o in zip(inputs, outputs, strict=False))

        gates = [4 * r for r in self.R]
        self.down = convs([r + 2 * a for r, a in zip(self.R, above, strict=True)], gates)
        self.up = convs([r + 2 * a for r, a in zip(self.R, self.A, strict=True)], gates[:-1])
        self.decoders = convs(self.R, self.A)
        self.to(memory_format=torch.channels_last)

    def load(self, weights: Sequence[np.ndarray]) -> None:
        """Take the kernels and biases of our model, in the order down, up, decoders."""
        with torch.no_grad():
            for parameter, array in zip(self.parameters(), weights, strict=True):
                parameter.copy_(torch.from_numpy(array.transpose(3, 2, 0, 1) if array.ndim == 4 else array))

    def start(self, frame: Tensor) -> State:
        """The state after the first top-down phase, for frames like this one."""
        batch, _, height, width = frame.shape

        def zeros(level: int, channels: int) -> Tensor:
            return frame.new_zeros(batch, height >> level, width >> level, channels).permute(0, 3, 1, 2)

        R, C, A = ([zeros(*each) for each in enumerate(sizes)] for sizes in (self.R, self.R, self.A))
        return self.predict((R, C, A, A, zeros(len(A) - 1, 2 * self.A[-1])))

    def predict(self, state: State) -> State:
        R, C, Ahat, A, error = list(state[0]), list(state[1]), list(state[2]), state[3], state[4]
        for i in reversed(range(len(R))):
            R[i], C[i] = _lstm(self.down[i], R[i], C[i], error)
            Ahat[i] = F.relu(self.decoders[i](R[i]))
            if i:
                error = F.interpolate(_error(Ahat[i], A[i]), scale_factor=2)
        Ahat[0] = Ahat[0].clamp(max=1)
        return R, C, Ahat, A, state[4]

    def step(self, state: State, frame: Tensor) -> State:
        """Correct with one frame, then predict the next."""
        R, C, Ahat, A = list(state[0]), list(state[1]), state[2], [frame]
        for i, up in enumerate(self.up):
            R[i], C[i] = _lstm(up, R[i], C[i], _error(Ahat[i], A[i]))
            A.append(F.max_pool2d(R[i], 2))
        return self.predict((R, C, Ahat, A, _error(Ahat[-1], A[-1])))

    def forward(self, clips: Tensor) -> Tensor:
        state = self.start(clips[:, 0])
        predictions = [state[2][0]]
        for t in range(clips.shape[1] - 1):
            state = self.step(state, clips[:, t])
            predictions.append(state[2][0])
        return torch.stack(predictions, 1)

    def loss(self, clips: Tensor) -> Tensor:
        return 0.5 * (self(clips) - clips)[:, 1:].abs().mean()
