"""A discriminant of tasks, and a direction for each step within its task.

Rooms differ more than steps do. So rows are whitened against the ways in which rooms and
moments vary, and a step is judged by the angle of a row from its task's centre: angles stay
comparable in a room that was never seen, where distances do not.
"""

import torch
from torch import Tensor, nn
from torch.nn import functional

from stepsight.appearance.statistics import ANCHORS, PHASES, Statistics
from stepsight.protocols.vocabulary import Vocabulary
from stepsight.whitening import whitening_matrix

# How much the variation between rooms counts, beside that within a video.
_ROOM_WEIGHT = 3.0
# A step seen n times gets a direction of length sqrt(n / (n + this)).
_DOUBT = 2.0


class Appearance(nn.Module):
    """Always on the processor: its products are small, and results then agree everywhere."""

    whiten: Tensor  # (dimension, dimension)
    task_means: Tensor  # (tasks, dimension), not whitened
    step_means: Tensor  # (cells, dimension), not whitened
    centres: Tensor  # (tasks, dimension)
    directions: Tensor  # (cells, ANCHORS, dimension)
    background: Tensor  # (tasks, dimension)
    durations: Tensor  # (cells, 2): the mean and deviation of log rows
    pauses: Tensor  # (tasks, 2): the chance of a gap after a step, and its usual rows
    usual_rows: Tensor  # (tasks,): the length of a whole video

    def __init__(self, vocabulary: Vocabulary, dimension: int) -> None:
        super().__init__()
        self.vocabulary, self.cell_task = vocabulary, torch.tensor(vocabulary.cell_task)
        tasks, cells = len(vocabulary.tasks), len(self.cell_task)
        for name, shape in {
            "whiten": (dimension, dimension),
            "task_means": (tasks, dimension),
            "step_means": (cells, dimension),
            "centres": (tasks, dimension),
            "directions": (cells, ANCHORS, dimension),
            "background": (tasks, dimension),
            "durations": (cells, 2),
            "pauses": (tasks, 2),
            "usual_rows": (tasks,),
        }.items():
            self.register_buffer(name, torch.zeros(shape))

    @classmethod
    def fitted(
        cls, vocabulary: Vocabulary, sums: Statistics, shrinkage: float = 1.0
    ) -> "Appearance":
        self = cls(vocabulary, len(sums.scatter))
        task, rows = sums.video_facts[:, 0].long(), sums.video_facts[:, 1]
        videos = torch.bincount(task, minlength=len(vocabulary.tasks)).clamp(min=1)
        self.task_means.index_add_(0, task, sums.video_means).div_(videos[:, None])
        self.usual_rows.index_add_(0, task, rows).div_(videos).clamp_(min=1)
        rooms = sums.video_means - self.task_means[task]
        within, between = sums.scatter / rows.sum(), rooms.T @ rooms / len(rooms)
        covariance = within + _ROOM_WEIGHT * between
        share = within.trace() / covariance.trace().clamp(min=1e-12)
        self.whiten.copy_(whitening_matrix(covariance, shrinkage * max(float(share), 0.05)))
        self.centres.copy_(self.task_means @ self.whiten)

        seen = sums.labels[:, 0]
        shifts = sums.anchors[:, PHASES].mean(1) / seen.clamp(min=1)[:, None]
        self.step_means.copy_(self.task_means[self.cell_task] + shifts)
        anchors = sums.anchors.clone()
        # Thirds share the step's look.
        anchors[:, PHASES] += anchors[:, PHASES].mean(1, keepdim=True)
        trust = (seen / (seen + _DOUBT)).sqrt()[:, None, None]
        self.directions.copy_(trust * functional.normalize(anchors @ self.whiten, dim=2))
        idle = (sums.background + sums.background.mean(0)) @ self.whiten
        idle_trust = (sums.gaps[:, 1] / (sums.gaps[:, 1] + 3 * _DOUBT)).sqrt()[:, None]
        self.background.copy_(idle_trust * functional.normalize(idle))

        one_usual_label = sums.labels.sum(0) / seen.sum()
        count, total, squares = (sums.labels + one_usual_label).T
        mean = total / count
        deviation = (squares / count - mean**2).clamp(min=0.1).sqrt()
        self.durations.copy_(torch.stack([mean, deviation], 1))
        labels, gaps, idle_rows = sums.gaps.T
        chance, usual_gap = (gaps + 0.3) / (labels + 1), (idle_rows + 5) / (gaps + 1)
        self.pauses.copy_(torch.stack([chance, usual_gap], 1))
        return self

    def task_scores(self, points: Tensor) -> Tensor:
        """(points, tasks): the log-likelihood of whitened points, less a constant for each."""
        scores = points @ self.centres.T - self.centres.square().sum(1) / 2
        return scores - scores.amax(1, keepdim=True)

    def cosines(self, points: Tensor, directions: Tensor) -> Tensor:
        """(points, kinds, cells): the angles of whitened points to (kinds, cells, dimension)."""
        products: Tensor = (points @ directions.flatten(0, 1).T).unflatten(1, directions.shape[:2])
        products -= (directions * self.centres[self.cell_task]).sum(2)
        distances = torch.cdist(points, self.centres).clamp(min=1e-6)
        return products.div_(distances[:, None, self.cell_task])

    def novelty(self, rows: Tensor) -> Tensor:
        """(rows,): the distance of unwhitened rows from the nearest step's mean."""
        return torch.cdist(rows, self.step_means).amin(1)
