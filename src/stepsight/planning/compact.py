"""The tuned denoiser: a small residual MLP over the task's own steps."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from stepsight.planning.conditions import BoundDenoiser, Conditions
from stepsight.planning.noise import level_embedding, signal_levels

_MASKED = -1e4
# Caps the weight of the noisy plan in the logits, which is unbounded at the lowest levels.
_MAX_TRUST = 30.0
_EVIDENCE_GAIN = 10.0


class CompactDenoiser(nn.Module):
    """Estimates the clean plan as a softmax over steps at each position.

    The noisy plan's Gaussian likelihood enters the logits exactly, so the network has only to
    learn which steps go together. The first and the last position have the same weights at
    every horizon.
    """

    trust: Tensor

    def __init__(
        self, tasks: int, steps: int, observation: int, width: int, longest: int, levels: int
    ) -> None:
        super().__init__()
        self.width, self.longest = width, longest
        # Adam moves every weight about as far, so without this wider features would learn faster.
        self.gain = _EVIDENCE_GAIN / observation
        self.read = nn.Parameter(0.3 * torch.randn(longest, steps, width))
        self.write = nn.Parameter(torch.zeros(longest, steps, width))
        self.ends = nn.Parameter(torch.zeros(2, observation, steps))
        self.task = nn.Parameter(torch.zeros(tasks, width))
        self.horizon = nn.Parameter(torch.zeros(longest + 1, width))
        self.time = nn.Linear(width, width)
        self.blocks = nn.ModuleList(
            nn.Sequential(nn.Linear(width, width), nn.ReLU(inplace=True), nn.Linear(width, width))
            for _ in range(2)
        )
        signal = torch.tensor(signal_levels(levels))
        trust = (signal.sqrt() / (1 - signal)).clamp(max=_MAX_TRUST)
        self.register_buffer("trust", trust, persistent=False)

    def bind(self, given: Conditions) -> BoundDenoiser:
        """The denoiser of these queries. Their observations are encoded here, once."""
        seen = torch.stack([given.start, given.goal]) @ self.ends * self.gain
        if given.steps is not None:
            seen = seen.gather(2, given.steps.expand(2, -1, -1))
        evidence = given.mask.log().clamp(min=_MASKED)[:, None, None].repeat(1, 1, given.horizon, 1)
        evidence[:, 0, 0] += seen[0]
        evidence[:, 0, -1] += seen[1]
        # Plain indexing sums its gradient in an order that varies between runs.
        context = (self.task.index_select(0, given.task) + self.horizon[given.horizon])[:, None]
        roles = [*range(given.horizon - 1), self.longest - 1]
        columns = _Columns(self.read[roles], self.write[roles], given.steps)

        def denoise(noisy: Tensor, level: Tensor | None) -> Tensor:
            if level is None:
                belief, shift = evidence + noisy, context
            else:
                belief = torch.addcmul(evidence, noisy, self.trust[level, None, None, None])
                shift = context + self.time(level_embedding(level, self.width))[:, None]
            hidden = columns.read(belief.softmax(-1))
            hidden = hidden + shift.to(hidden.dtype)
            for block in self.blocks:
                hidden = hidden + block(hidden)
            # Without a level the input is pure noise, which says nothing of the plan.
            logits = (evidence if level is None else belief) + columns.write(hidden)
            return logits.softmax(-1)

        return denoise

    @staticmethod
    def error(estimate: Tensor, clean: Tensor) -> Tensor:
        """Cross-entropy: it has the squared error's optimum, and does not stall on a softmax."""
        return -(estimate * clean).sum(-1).clamp(min=1e-20).log()


class _Columns:
    """Products between plans, (Q, samples, T, K), and weights that are kept for all steps.

    With many samples a query, its task's weights are gathered once and the products are as
    small as the task. With one, as in training, spreading the plan over all steps is cheaper.
    """

    def __init__(self, reader: Tensor, writer: Tensor, steps: Tensor | None) -> None:
        self.reader, self.writer, self.steps = reader, writer, steps
        self.gathered: tuple[Tensor, Tensor] | None = None

    def read(self, plans: Tensor) -> Tensor:
        if self.steps is None:
            return plans.flatten(2) @ self.reader.flatten(0, 1)
        if plans.shape[1] == 1:
            spread = plans.new_zeros(*plans.shape[:3], self.reader.shape[1])
            spread = spread.scatter_add(3, self.steps[:, None, None].expand_as(plans), plans)
            return spread.flatten(2) @ self.reader.flatten(0, 1)
        return plans.flatten(2) @ self._own(self.steps)[0]

    def write(self, hidden: Tensor) -> Tensor:
        horizon = len(self.writer)
        if self.steps is not None and hidden.shape[1] > 1:
            return (hidden @ self._own(self.steps)[1].mT).view(*hidden.shape[:2], horizon, -1)
        flat = functional.linear(hidden, self.writer.flatten(0, 1))
        logits: Tensor = flat.unflatten(2, (horizon, -1))
        if self.steps is None:
            return logits
        return logits.gather(3, self.steps[:, None, None].expand(-1, 1, horizon, -1))

    def _own(self, steps: Tensor) -> tuple[Tensor, Tensor]:
        if self.gathered is None:
            reader, writer = (
                w[:, steps].transpose(0, 1).flatten(1, 2) for w in (self.reader, self.writer)
            )
            self.gathered = reader, writer
        return self.gathered
