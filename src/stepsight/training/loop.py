"""The training loop that every network goes through."""

import logging
import math
import time
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass, field

import torch
from torch import Tensor, nn

from stepsight.device import autocast, device
from stepsight.errors import StepsightError
from stepsight.progress import bar
from stepsight.training import processes
from stepsight.training.journal import Journal
from stepsight.training.schedule import Schedule

log = logging.getLogger(__name__)

# Named validation figures. The first chooses the weights to keep, and higher is better.
Validate = Callable[[], dict[str, float]]

# A stretch whose mean loss is this many times the lowest so far has blown up.
_BLOW_UP = 5.0
_MAX_ROLLBACKS = 6


@dataclass
class Run:
    """Where a run stands. `curve` has the step, mean loss and validation figures by check."""

    length: int
    step: int = 0
    best_step: int = 0
    best_score: float | None = None
    rollbacks: int = 0
    finished: bool = False
    stretch: list[float] = field(default_factory=list)
    curve: list[dict[str, float]] = field(default_factory=list)


def reseed(*parts: object) -> None:
    """Make torch's random numbers a function of `parts`."""
    seed = zlib.crc32(repr(parts).encode())
    torch.default_generator.manual_seed(seed)
    if device().type == "cuda":
        with torch.cuda.device(device()):
            torch.cuda.manual_seed(seed)
    elif device().type == "mps":
        torch.mps.manual_seed(seed)


@contextmanager
def seeded(*parts: object) -> Iterator[None]:
    """`reseed` for a while; the caller's random state is put back afterwards."""
    accelerators = [] if device().type == "cpu" else [device()]
    with torch.random.fork_rng(accelerators, device_type=device().type):
        reseed(*parts)
        yield


def fit(
    module: nn.Module,
    loss: Callable[[int], Tensor],
    schedule: Schedule,
    *,
    length: int,
    seed: int,
    journal: Journal,
    validate: Validate | None = None,
    keep_best: bool = True,
    stop_at: int | None = None,
) -> Run:
    """Train `module` on `loss(step)`, and leave it with the weights that validated best, or last.

    `loss` draws its batch from torch's generator, which is seeded afresh at each step, so a
    resumed run ends exactly as an undisturbed one. `stop_at` cuts the schedule of `length` steps
    short, to repeat the best step of an earlier run.

    Under a launcher, `loss` draws the whole batch in every process and returns its mean over
    `processes.share`. One that returns the mean over the whole batch is right too, but no faster.
    """
    trainer = Trainer(module, schedule, Run(length))
    if saved := journal.load():
        trainer.restore(*saved)
    run, last = trainer.run, stop_at or length
    check_every = math.ceil(length / schedule.checks)
    writer = journal.writer()
    began = saved_at = time.monotonic()
    with seeded(seed), bar(f"training {journal.name}", last, "step") as progress:
        progress.update(run.step)
        while not run.finished:
            reseed(seed, journal.name, run.step)
            trainer.step(loss)
            progress.update()
            run.finished = run.step == last
            if run.finished or run.step % check_every == 0:
                trainer.check(validate, keep_best)
                waited = (run.step - run.best_step) // check_every
                run.finished |= 0 < schedule.patience <= waited
                if writer and run.curve:
                    for name in run.curve[-1].keys() - {"step"}:
                        writer.add_scalar(name, run.curve[-1][name], run.curve[-1]["step"])
            # The end of a long stage is worth keeping too, while the next one runs.
            unsaved_seconds = time.monotonic() - (began if run.finished else saved_at)
            if unsaved_seconds > journal.checkpoint_seconds and processes.is_main():
                journal.save(trainer.tensors(), asdict(run))
                saved_at = time.monotonic()
    if writer:
        writer.close()
    module.load_state_dict(trainer.copies["best"])
    module.zero_grad()
    module.eval()
    return run


class Trainer:
    """The optimiser and the copies of the weights: averaged, best, and last known sound."""

    def __init__(self, module: nn.Module, schedule: Schedule, run: Run) -> None:
        self.module, self.schedule, self.run = module, schedule, run
        self.parameters = list(module.parameters())
        adam = torch.optim.Adam if schedule.coupled_weight_decay else torch.optim.AdamW
        self.optimiser = adam(self.parameters, weight_decay=schedule.weight_decay, fused=True)
        self.copies = dict.fromkeys(("sound", "best"), self._weights())
        module.train()

    def step(self, loss: Callable[[int], Tensor]) -> None:
        """One update."""
        run, schedule = self.run, self.schedule
        run.step += 1
        rate = schedule.rate_at(run.step, run.length)
        self.optimiser.param_groups[0]["lr"] = rate / 2**run.rollbacks
        self.optimiser.zero_grad()
        share = processes.share(schedule.batch)
        with autocast():
            value = loss(run.step) * ((share.stop - share.start) / schedule.batch)
        value.backward()
        gradients = [one.grad for one in self.parameters if one.grad is not None]
        run.stretch.append(processes.add_up(value.item(), gradients))
        if schedule.clip:
            nn.utils.clip_grad_norm_(self.parameters, schedule.clip)
        self.optimiser.step()
        due = run.step >= schedule.average_from and run.step % schedule.average_every == 0
        if schedule.average and due:
            if "average" not in self.copies:
                self.copies["average"] = self._weights()
            for name, parameter in self.module.named_parameters():
                self.copies["average"][name].lerp_(parameter.detach(), 1 - schedule.average)

    def check(self, validate: Validate | None, keep_best: bool) -> None:
        """Undo the last stretch if it blew up; otherwise validate, and keep the best weights."""
        run = self.run
        mean_loss, run.stretch = sum(run.stretch) / len(run.stretch), []
        if self._blew_up(mean_loss):
            self._roll_back()
            return
        self.copies["sound"] = self._weights()
        run.curve.append({"step": run.step, "loss": mean_loss})
        if averaged := "average" in self.copies:
            self.module.load_state_dict(self.copies["average"])
        score = None
        if validate:
            self.module.eval()
            with torch.no_grad():
                figures = processes.agreed(validate() if processes.is_main() else {})
            run.curve[-1] |= figures
            score = next(iter(figures.values())) if keep_best else None
            self.module.train()
        if score is None or run.best_score is None or score >= run.best_score:
            run.best_step, run.best_score = run.step, score
            self.copies["best"] = self._weights() if averaged else self.copies["sound"]
        if averaged:
            self.module.load_state_dict(self.copies["sound"])

    def tensors(self) -> dict[str, Tensor]:
        groups = {"live": self.module.state_dict(), **self.copies}
        groups |= {
            f"adam {at}": state for at, state in self.optimiser.state_dict()["state"].items()
        }
        return {
            f"{group}/{name}": tensor.detach().cpu().clone()
            for group, tensors in groups.items()
            for name, tensor in tensors.items()
        }

    def restore(self, tensors: dict[str, Tensor], state: dict[str, object]) -> None:
        groups: dict[str, dict[str, Tensor]] = {}
        for key, tensor in tensors.items():
            group, _, name = key.partition("/")
            groups.setdefault(group, {})[name] = tensor.to(device())
        self.module.load_state_dict(groups.pop("live"))
        moments = {int(g.split()[1]): groups.pop(g) for g in list(groups) if g.startswith("adam")}
        self.optimiser.load_state_dict(self.optimiser.state_dict() | {"state": moments})
        self.copies = groups
        vars(self.run).update(state)

    def _blew_up(self, mean_loss: float) -> bool:
        losses = [point["loss"] for point in self.run.curve]
        # Near zero a loss wanders by large factors, so a fifth of the first is always allowed.
        ceiling = max(_BLOW_UP * min(losses), losses[0] / _BLOW_UP) if losses else math.inf
        return not (math.isfinite(mean_loss) and mean_loss <= ceiling)

    def _roll_back(self) -> None:
        run = self.run
        run.rollbacks += 1
        if run.rollbacks > _MAX_ROLLBACKS or (run.finished and not run.curve):
            raise StepsightError("training keeps diverging; lower the learning rate")
        log.warning("the loss blew up by step %d; going on from before, at half the rate", run.step)
        self.module.load_state_dict(self.copies["sound"])
        self.copies.pop("average", None)
        self.optimiser.state.clear()

    def _weights(self) -> dict[str, Tensor]:
        return {name: tensor.detach().clone() for name, tensor in self.module.state_dict().items()}
