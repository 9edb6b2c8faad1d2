"""The paper's 1-D U-Net, computed as small matrix products.

Plans are a few steps long, so most taps of a convolution meet only padding. Activations are
(length, batch, channels) and each tap is a weight of its own: a tap that meets only padding
costs no product and, having no gradient, no optimiser step.
"""

import math
from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn import functional

from stepsight.planning.conditions import BoundDenoiser, Conditions
from stepsight.planning.noise import level_embedding

_GROUPS = 32


class Taps(nn.Module):
    """The weights of a convolution, initialised as `nn.Conv1d` with `fan_in` inputs would."""

    def __init__(
        self, inputs: int, outputs: int, width: int, fan_in: int = 0, *, bias: bool = True
    ) -> None:
        super().__init__()
        bound = 1 / math.sqrt(width * (fan_in or inputs))
        self.taps = nn.ParameterList(
            torch.empty(outputs, inputs).uniform_(-bound, bound) for _ in range(width)
        )
        self.bias = nn.Parameter(torch.empty(outputs).uniform_(-bound, bound)) if bias else None


class Conv(Taps):
    """Width 1 or 3, padded so that the length stays."""

    def forward(self, x: Tensor) -> Tensor:
        y = functional.linear(x, self.taps[len(self.taps) // 2], self.bias)
        if len(self.taps) == 3 and len(x) > 1:
            y[1:] += functional.linear(x[:-1], self.taps[0])
            y[:-1] += functional.linear(x[1:], self.taps[2])
        return y

    def at_ends(self, first: Tensor, last: Tensor, length: int) -> Tensor:
        """The output for an input that is zero between its first and last position."""
        middle = self.taps[len(self.taps) // 2]
        ends = functional.linear(torch.stack([first, last]), middle)
        y = ends.new_zeros(length, *ends.shape[1:])
        y[0], y[-1] = ends
        if len(self.taps) == 3:
            y[1] += functional.linear(first, self.taps[0])
            y[-2] += functional.linear(last, self.taps[2])
        return y

    def zeroed(self) -> "Conv":
        for parameter in self.parameters():
            nn.init.zeros_(parameter)
        return self


class Down(Taps):
    """Width 2 without padding: one position shorter."""

    def forward(self, x: Tensor) -> Tensor:
        y = functional.linear(x[:-1], self.taps[0], self.bias)
        return y.add_(functional.linear(x[1:], self.taps[1]))


class Up(Taps):
    """Transposed, of width 2: one position longer."""

    def forward(self, x: Tensor) -> Tensor:
        y = functional.linear(x, self.taps[0], self.bias)
        later = functional.linear(x, self.taps[1])
        y[1:] += later[:-1]
        return torch.cat([y, later[-1:].add(self.bias).to(y.dtype)])  # type: ignore[arg-type]


class NormMish(nn.GroupNorm):
    """Group norm over each plan's positions and channels, then Mish.

    On groups this small torch's own two kernels take longer than all the convolutions. Here
    products with the channels' group memberships gather the moments and spread them back.
    """

    average: Tensor
    spread: Tensor
    one_half: Tensor

    def __init__(self, channels: int) -> None:
        super().__init__(_GROUPS, channels)
        member = torch.eye(_GROUPS).repeat_interleave(channels // _GROUPS, dim=1)
        self.register_buffer(
            "average", (member / member.sum(1, keepdim=True)).T.contiguous(), persistent=False
        )
        self.register_buffer("spread", member, persistent=False)
        self.register_buffer("one_half", torch.full((channels,), 0.5), persistent=False)

    def forward(self, x: Tensor) -> Tensor:
        def group_means(values: Tensor) -> Tensor:
            means = values @ self.average
            return means[0] if len(means) == 1 else means.mean(0)

        # When sampling, results overwrite operands that are still in the cache.
        reuse = not torch.is_grad_enabled()
        x = torch.sub(x, group_means(x) @ self.spread, out=x if reuse else None)
        scale = (group_means(x * x) + self.eps).rsqrt() @ (self.spread * -self.weight)
        negated = torch.addcmul(-self.bias.to(x.dtype), x, scale, out=x if reuse else None)
        # With s = sigmoid(-y), mish(y) = y * (1 - s^2) / (1 + s^2) = y / (1/2 + s^2 / 2) - y.
        s = negated.sigmoid()
        below = torch.addcmul(self.one_half.to(s.dtype), s, s, value=0.5, out=s if reuse else None)
        return torch.addcdiv(negated, negated, below, value=-1, out=negated if reuse else None)


class Block(nn.Module):
    """Twice (convolution, norm, Mish) with the time added between, and a shortcut."""

    def __init__(self, inputs: int, outputs: int, time: int, fan_in: int = 0) -> None:
        super().__init__()
        self.first, self.first_norm = Conv(inputs, outputs, 3, fan_in), NormMish(outputs)
        self.second, self.second_norm = Conv(outputs, outputs, 3).zeroed(), NormMish(outputs)
        self.time = nn.Linear(time, outputs)
        differ = inputs != outputs or fan_in
        self.shortcut = Conv(inputs, outputs, 1, fan_in) if differ else nn.Identity()

    def forward(self, x: Tensor, time: Tensor | None) -> Tensor:
        return self.finish(self.first(x), self.shortcut(x), time)

    def finish(self, convolved: Tensor, shortcut: Tensor, time: Tensor | None) -> Tensor:
        hidden = self.first_norm(convolved)
        if time is not None:
            hidden += self.time(time)
        output: Tensor = self.second_norm(self.second(hidden)).add_(shortcut)
        return output


class Projection(nn.Module):
    """The share of a first-layer convolution that comes from the task and the observations."""

    def __init__(self, tasks: int, observation: int, outputs: int, width: int, fan_in: int) -> None:
        super().__init__()
        self.tasks = tasks
        self.task = Conv(tasks, outputs, width, fan_in, bias=False)
        self.observation = Conv(observation, outputs, width, fan_in, bias=False)

    def forward(self, given: Conditions) -> Tensor:
        task = functional.one_hot(given.task, self.tasks).to(given.start.dtype)
        observed = self.observation.at_ends(given.start, given.goal, given.horizon)
        share: Tensor = observed + self.task(task.expand(given.horizon, -1, -1))
        return share


class UNet(nn.Module):
    """Three levels of `width`, twice and four times that. Only the step outputs are computed."""

    def __init__(self, tasks: int, steps: int, observation: int, width: int) -> None:
        super().__init__()
        self.width = top = width
        middle, bottom, fan_in = 2 * width, 4 * width, tasks + steps + observation
        self.time = nn.Sequential(
            nn.Linear(top, bottom), nn.Mish(), nn.Linear(bottom, top), nn.Mish()
        )
        self.given = Projection(tasks, observation, top, 3, fan_in)
        self.given_shortcut = Projection(tasks, observation, top, 1, fan_in)
        self.entry = Block(steps, top, top, fan_in)

        def blocks(*widths: int) -> nn.ModuleList:
            return nn.ModuleList(Block(a, b, top) for a, b in pairwise(widths))

        self.down = nn.ModuleList(
            [blocks(top, top), blocks(top, middle, middle), blocks(middle, bottom, bottom)]
        )
        self.shorten = nn.ModuleList([Down(top, top, 2), Down(middle, middle, 2), nn.Identity()])
        self.bottom = blocks(bottom, bottom, bottom)
        self.up = nn.ModuleList([blocks(2 * bottom, middle, middle), blocks(2 * middle, top, top)])
        self.lengthen = nn.ModuleList([Up(middle, middle, 2), Up(top, top, 2)])
        self.exit = nn.Sequential(Conv(top, top, 3).zeroed(), NormMish(top), Conv(top, steps, 1))

    def bind(self, given: Conditions) -> BoundDenoiser:
        """The denoiser of these queries. Their share of the first layer is computed once."""
        shares = self.given(given)[:, :, None], self.given_shortcut(given)[:, :, None]

        def denoise(noisy: Tensor, level: Tensor | None) -> Tensor:
            time = (
                None
                if level is None
                else self.time(level_embedding(level, self.width).to(given.start.dtype))
            )
            x = noisy.permute(2, 0, 1, 3).to(shares[0].dtype).contiguous()
            convolved = (self.entry.first(x) + shares[0]).flatten(1, 2)
            shortcut = (self.entry.shortcut(x) + shares[1]).flatten(1, 2)
            clean = self._body(self.entry.finish(convolved, shortcut, time), time)
            clean = clean.view(given.horizon, *noisy.shape[:2], -1).permute(1, 2, 0, 3)
            return clean * given.mask[:, None, None]

        return denoise

    @staticmethod
    def error(estimate: Tensor, clean: Tensor) -> Tensor:
        """The paper's squared error, summed over each position's steps."""
        return (estimate - clean).square().sum(-1)

    def _body(self, x: Tensor, time: Tensor | None) -> Tensor:
        def through(blocks: nn.Module, x: Tensor) -> Tensor:
            for block in blocks.children():
                x = block(x, time)
            return x

        skips = []
        for blocks, shorten in zip(self.down, self.shorten):
            skips.append(through(blocks, x))
            x = shorten(skips[-1])
        x = through(self.bottom, x)
        for blocks, lengthen in zip(self.up, self.lengthen):
            x = lengthen(through(blocks, torch.cat([x, skips.pop()], dim=-1)))
        clean: Tensor = self.exit(x)
        return clean
