"""The plain baseline: the paper's U-Net as anyone would first write it.

`nn.Conv1d`, float32, the full (tasks + steps + observation) matrix in and out, Adam, batch 256
and 10 DDIM steps. Speeds are ratios to it, and a test holds the tuned U-Net equal to it.
"""

import torch
from torch import nn

from stepsight.planning.noise import add_noise, level_embedding, sample_ddim, signal_levels

BATCH = 256
LEVELS = 200


def convolution(inputs, outputs, *, zero=False):
    layer = nn.Conv1d(inputs, outputs, 3, padding=1)
    if zero:
        nn.init.zeros_(layer.weight)
        nn.init.zeros_(layer.bias)
    return nn.Sequential(layer, nn.GroupNorm(32, outputs), nn.Mish())


class PlainBlock(nn.Module):
    def __init__(self, inputs, outputs, time):
        super().__init__()
        self.first = convolution(inputs, outputs)
        self.second = convolution(outputs, outputs, zero=True)
        self.time = nn.Sequential(nn.Mish(), nn.Linear(time, outputs))
        self.shortcut = nn.Conv1d(inputs, outputs, 1) if inputs != outputs else nn.Identity()

    def forward(self, x, time):
        return self.second(self.first(x) + self.time(time)[..., None]) + self.shortcut(x)


class PlainUNet(nn.Module):
    def __init__(self, channels, width=256):
        super().__init__()
        self.width = a = width
        b, c = 2 * a, 4 * a
        self.time = nn.Sequential(nn.Linear(a, c), nn.Mish(), nn.Linear(c, a))
        sizes = [(channels, a), (a, a), (a, b), (b, b), (b, c), (c, c), (c, c), (c, c)]
        sizes += [(2 * c, b), (b, b), (2 * b, a), (a, a)]
        self.blocks = nn.ModuleList(PlainBlock(inputs, outputs, a) for inputs, outputs in sizes)
        self.shorten = nn.ModuleList([nn.Conv1d(a, a, 2), nn.Conv1d(b, b, 2)])
        self.lengthen = nn.ModuleList([nn.ConvTranspose1d(b, b, 2), nn.ConvTranspose1d(a, a, 2)])
        self.exit = nn.Sequential(convolution(a, a, zero=True), nn.Conv1d(a, channels, 1))

    def forward(self, matrix, level):
        """(batch, horizon, channels) in and out."""
        time = self.time(level_embedding(level, self.width))

        def pair(index, x):
            return self.blocks[2 * index + 1](self.blocks[2 * index](x, time), time)

        middle = pair(1, self.shorten[0](pair(0, matrix.transpose(1, 2))))
        bottom = pair(2, self.shorten[1](middle))
        x = self.lengthen[0](pair(4, torch.cat([pair(3, bottom), bottom], dim=1)))
        x = self.lengthen[1](pair(5, torch.cat([x, middle], dim=1)))
        return self.exit(x).transpose(1, 2)


class PlainPlanner:
    """Training steps and sampling on random data of a given size, for timing."""

    def __init__(self, tasks, steps, observation, horizon=3):
        self.step_columns = slice(tasks, tasks + steps)
        self.network = PlainUNet(tasks + steps + observation)
        self.optimiser = torch.optim.Adam(self.network.parameters(), 1e-4)
        self.clean = torch.randn(BATCH, horizon, tasks + steps + observation)

    def project(self, matrix):
        projected = self.clean[: len(matrix)].clone()
        projected[..., self.step_columns] = matrix[..., self.step_columns]
        return projected

    def train_step(self):
        level = torch.randint(LEVELS, (BATCH,))
        signal = torch.tensor(signal_levels(LEVELS))[level, None, None]
        noisy = add_noise(self.clean, torch.randn_like(self.clean), signal)
        predicted = self.project(self.network(self.project(noisy), level))
        self.optimiser.zero_grad()
        (predicted - self.clean).square().sum().backward()
        self.optimiser.step()

    @torch.inference_mode()
    def sample(self, count=BATCH):
        def denoise(noisy, level):
            return self.network(self.project(noisy), torch.full((count,), level))

        clean = sample_ddim(denoise, lambda: torch.randn_like(self.clean[:count]), LEVELS, 10)
        return clean[..., self.step_columns].argmax(-1)
