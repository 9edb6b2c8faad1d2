"""Trains in several ways, alone or as one of several processes, and stores what came of it.

Run as `python -m tests.launched CORPUS FOLDER [STEP]`. The second process fails at STEP.
"""

import os
import sys
from pathlib import Path

import torch
from torch import nn

import stepsight
from stepsight.planning.unet import UNet
from stepsight.pretraining.adapter import Adapter
from stepsight.training import processes
from stepsight.training.journal import Journal
from stepsight.training.loop import fit, seeded
from stepsight.training.schedule import Schedule

# Two processes get 3 and 4 examples, so a plain mean of their gradients would be wrong.
BATCH = 7
SCHEDULE = {"steps": 12, "epochs": 0, "batch": BATCH, "checks": 2, "warmup": 2, "rate": 1e-3}
ADAPTERS = {"light": {"negatives": 5}, "paper": {"heads": "paper"}}
UNET = {
    "denoiser": "unet",
    "unet_width": 64,  # at 32 a norm has one channel, and some gradients are all rounding
    "classifier": "mlp",
    "horizons": [3, 4],
    "samples": 1,
    "schedule": SCHEDULE,
    "classifier_schedule": SCHEDULE,
}


def troubled_line(folder, rank=0, fails_at=None):
    """A run that blows up in one example and stops early. Only rank 0 has the true scores."""
    with seeded(0):
        line = nn.Linear(4, 1)
    steps = []

    def loss(step):
        steps.append(step)
        if rank == 1 and step == fails_at:
            raise MemoryError("no room for the batch")
        x = torch.randn(BATCH, 4)
        x[-1] *= 1e6 if step == 15 else 1
        x = x[processes.share(BATCH)]
        return (line(x) - x.sum(1, keepdim=True)).square().mean()

    def validate():
        return {"score": steps[-1] if rank else -abs(steps[-1] - 30)}

    schedule = Schedule(batch=BATCH, rate=0.05, patience=2)
    journal = Journal(folder / f"checkpoints {rank}", folder / f"logs {rank}", "line", 0)
    run = fit(line, loss, schedule, length=100, seed=0, journal=journal, validate=validate)
    return {
        "weights": line.state_dict(),
        "course": [run.rollbacks, run.best_step, run.step],
        "began": steps[0],
    }


def networks(corpus, folder):
    """The weights and losses of each network, and the sizes of the batches that it learnt from."""
    sizes, found = set(), {}
    refine, error = Adapter.refine, UNet.error

    def counted(rows):
        if rows.requires_grad:
            sizes.add(len(rows))
        return rows

    def keep(name, module, losses):
        found[name] = {"weights": module.state_dict(), "losses": losses, "sizes": sorted(sizes)}
        sizes.clear()

    Adapter.refine = lambda *given: counted(refine(*given))
    UNet.error = staticmethod(lambda *given: counted(error(*given)))
    try:
        model = stepsight.train(corpus, folder / "model", only="planning", planning=UNET)
        losses = [point["loss"] for curve in model.manifest.curves.values() for point in curve]
        keep("unet", model.diffusion, losses)
        for name, settings in ADAPTERS.items():
            adapter = stepsight.pretrain(corpus, settings=settings | {"schedule": SCHEDULE})
            keep(name, adapter.module, adapter.summary["losses"])
    finally:
        Adapter.refine, UNet.error = refine, staticmethod(error)
    return found


if __name__ == "__main__":
    corpus, folder, *fails_at = sys.argv[1:]
    rank = int(os.environ["RANK"])
    line = troubled_line(Path(folder), rank, *map(int, fails_at))
    torch.save(networks(corpus, Path(folder)) | {"line": line}, Path(folder, f"{rank}.pt"))
