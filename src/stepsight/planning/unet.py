"""The paper's 1-D U-Net, on activations of shape (length, batch, channels)."""

from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn import functional

from stepsight.planning.conditions import BoundDenoiser, Conditions
from stepsight.planning.noise import level_embedding
from stepsight.planning.taps import LENGTHEN, POINTWISE, SAME, SHORTEN, Conv, Kernel

_GROUPS = 32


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
        average = (member / member.sum(1, keepdim=True)).T.contiguous()
        self.register_buffer("average", average, persistent=False)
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
        self.first, self.first_norm = Conv(inputs, outputs, SAME, fan_in), NormMish(outputs)
        self.second, self.second_norm = Conv(outputs, outputs, SAME).zeroed(), NormMish(outputs)
        self.time = nn.Linear(time, outputs)
        differ = inputs != outputs or fan_in
        self.shortcut = Conv(inputs, outputs, POINTWISE, fan_in) if differ else nn.Identity()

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

    def __init__(
        self, tasks: int, observation: int, outputs: int, kernel: Kernel, fan_in: int
    ) -> None:
        super().__init__()
        self.tasks = tasks
        self.task = Conv(tasks, outputs, kernel, fan_in, bias=False)
        self.observation = Conv(observation, outputs, kernel, fan_in, bias=False)

    def forward(self, given: Conditions) -> Tensor:
        observed = self.observation.at_ends(given.start, given.goal, given.horizon)
        task = functional.one_hot(given.task, self.tasks).to(observed.dtype)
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
        self.given = Projection(tasks, observation, top, SAME, fan_in)
        self.given_shortcut = Projection(tasks, observation, top, POINTWISE, fan_in)
        self.entry = Block(steps, top, top, fan_in)

        def blocks(*widths: int) -> nn.ModuleList:
            return nn.ModuleList(Block(a, b, top) for a, b in pairwise(widths))

        self.down = nn.ModuleList(
            [blocks(top, top), blocks(top, middle, middle), blocks(middle, bottom, bottom)]
        )
        self.shorten = nn.ModuleList(
            [Conv(top, top, SHORTEN), Conv(middle, middle, SHORTEN), nn.Identity()]
        )
        self.bottom = blocks(bottom, bottom, bottom)
        self.up = nn.ModuleList([blocks(2 * bottom, middle, middle), blocks(2 * middle, top, top)])
        self.lengthen = nn.ModuleList([Conv(middle, middle, LENGTHEN), Conv(top, top, LENGTHEN)])
        self.exit = nn.Sequential(
            Conv(top, top, SAME).zeroed(), NormMish(top), Conv(top, steps, POINTWISE)
        )

    def bind(self, given: Conditions) -> BoundDenoiser:
        """The denoiser of these queries. Their share of the first layer is computed once."""
        for module in self.modules():
            if isinstance(module, Conv):
                module.cast.clear()
        shares = self.given(given), self.given_shortcut(given)

        def denoise(noisy: Tensor, level: Tensor | None) -> Tensor:
            time = None
            if level is not None:
                time = self.time(level_embedding(level, self.width).to(given.start.dtype))
            x = noisy.permute(2, 0, 1, 3).to(shares[0].dtype).flatten(1, 2)
            convolved, shortcut = (
                (layer(x).unflatten(1, noisy.shape[:2]) + share[:, :, None]).flatten(1, 2)
                for layer, share in zip((self.entry.first, self.entry.shortcut), shares)
            )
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
