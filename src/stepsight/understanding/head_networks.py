"""The two downstream networks of Zhou et al. (2023). Padding never reaches a result."""

import math

import torch
from torch import Tensor, nn

from stepsight.protocols.clips import MOST_SEGMENTS
from stepsight.understanding.head_settings import HeadSettings

_ATTENTION_HEADS = 8


class Head(nn.Module):
    """Classifies clips, given as zero-padded segments (clips, longest, width) and their lengths."""

    def __init__(self, settings: HeadSettings, width: int, hidden: int, classes: int) -> None:
        super().__init__()
        self.from_end = settings.positions == "from-end"
        start = torch.zeros if self.from_end else torch.rand
        self.positions = nn.Parameter(start(MOST_SEGMENTS, width))
        self.classifier = nn.Sequential(
            nn.Linear(width, hidden), nn.ReLU(), nn.Linear(hidden, max(classes, 1))
        )

    def summarise(self, segments: Tensor, lengths: Tensor, shift: Tensor | float) -> Tensor:
        raise NotImplementedError

    def forward(self, segments: Tensor, lengths: Tensor, shift: Tensor | float = 0.0) -> Tensor:
        """Logits. `shift`, (clips, width), is added to every segment of its clip."""
        logits: Tensor = self.classifier(self.summarise(segments, lengths, shift))
        return logits


class MeanHead(Head):
    """The mean over time. It needs only the sum of a clip, which may come as its one segment."""

    def summarise(self, segments: Tensor, lengths: Tensor, shift: Tensor | float) -> Tensor:
        places = self.positions[: int(lengths.max())].cumsum(0).index_select(0, lengths - 1)
        return (segments.sum(1) + places) / lengths[:, None] + shift


class TransformerHead(Head):
    """The class token's output of one post-norm encoder layer.

    With one query, the key projection folds into that query and the value projection comes after
    the weighted sum, so no matrix is applied to each segment.
    """

    def __init__(self, settings: HeadSettings, width: int, hidden: int, classes: int) -> None:
        super().__init__(settings, width, hidden, classes)
        self.token = nn.Parameter(torch.randn(width))
        self.count = math.gcd(width, _ATTENTION_HEADS)
        self.layer = nn.TransformerEncoderLayer(
            width, self.count, settings.feed_forward, dropout=0.0, batch_first=True
        )

    def summarise(self, segments: Tensor, lengths: Tensor, shift: Tensor | float) -> Tensor:
        layer, attention, width = self.layer, self.layer.self_attn, len(self.token)
        to_query, to_key, to_value = attention.in_proj_weight.view(3, self.count, -1, width)
        query_bias, _, value_bias = attention.in_proj_bias.view(3, self.count, -1)
        with torch.autocast(segments.device.type, enabled=False):  # too thin to gain from it
            query = (to_query @ self.token + query_bias) / math.sqrt(width / self.count)
            mixed = self._attend((query[:, None] @ to_key)[:, 0], segments, lengths, shift)
        values = torch.einsum("bhw,hdw->bhd", mixed, to_value) + value_bias
        state = layer.norm1(self.token + attention.out_proj(values.flatten(1)))
        summary: Tensor = layer.norm2(state + layer.linear2(layer.linear1(state).relu()))
        return summary

    def _attend(
        self, probes: Tensor, segments: Tensor, lengths: Tensor, shift: Tensor | float
    ) -> Tensor:
        """(clips, heads, width): each head's weighted mean of the token and the segments."""
        clips, longest, width = segments.shape
        at = torch.arange(longest, device=segments.device).expand(clips, -1)
        inside = at < lengths[:, None]
        # Reversing a clip's places is its own inverse, so one index serves in both directions.
        place = torch.where(inside, lengths[:, None] - 1 - at, at) if self.from_end else at
        place = place[:, None].expand(-1, self.count, -1)
        table, moved = self.positions[:longest], segments.new_zeros(clips, width) + shift
        scores = (segments @ probes.T).mT + (moved @ probes.T)[..., None]
        scores = scores + (probes @ table.T).expand(clips, -1, -1).gather(2, place)
        scores = scores.masked_fill(~inside[:, None], -math.inf)
        own = (probes @ self.token).expand(clips, -1)[..., None]
        on_token, weights = torch.cat([own, scores], 2).softmax(2).split([1, longest], 2)
        content = weights @ segments + (1 - on_token) * moved[:, None]
        mixed: Tensor = on_token * self.token + content + weights.gather(2, place) @ table
        return mixed
