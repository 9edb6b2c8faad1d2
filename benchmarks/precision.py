"""Whether the default precision of the encoder costs any accuracy against float32."""

import os
from unittest.mock import patch

import numpy as np
import torch

import stepsight
from benchmarks.measuring import agreement, command, data, report
from benchmarks.understanding import handwash, written_steps
from stepsight import Corpus
from stepsight.encoders.pictures import encoder_for
from stepsight.planning.classifiers import Discriminant

SETS = {"handwash": ["videos", "--steps", "steps.csv"], "stills": ["--steps", "stills.csv"]}


def accuracy(scratch):
    rows = {}
    for precision in ("float32", ""):
        print(f"\n## Pictures embedded in {precision or 'the default precision'}")
        corpora = {name: _embedded(name, precision, scratch) for name in SETS}
        for name, corpus in corpora.items():
            own = np.concatenate([corpus.features(video) for video in corpus.videos.values()])
            report(f"{name}, against float32", agreement(own, rows.setdefault(name, own)))
        held_out = stepsight.train(corpora["handwash"].path).manifest.validation["understanding"]
        report("handwash, cross-validated: seconds right", f"{held_out['frame_accuracy']:.1f}")
        handwash(corpora["handwash"], scratch)
        _recipes(corpora["stills"])
        _own_steps(corpora["stills"])
        written_steps(corpora["stills"], scratch)


def _embedded(name, precision, scratch):
    folder = scratch / f"{name} {precision}".strip()
    words = [word if word.startswith("--") else data() / name / word for word in SETS[name]]
    with patch.dict(os.environ, STEPSIGHT_PRECISION=precision):
        command("add", folder, *words)
    return Corpus.open(folder)


def _recipes(corpus):
    """The recipe from a set's first and last still: five folds of the training sets, then test."""
    tasks = sorted({video.task for video in corpus.videos.values()})

    def right(taught, asked):
        def ends(videos):
            rows = torch.tensor(np.array([corpus.features(video) for video in videos])).float()
            return rows[:, 0], rows[:, -1], torch.tensor([tasks.index(v.task) for v in videos])

        classifier = Discriminant(corpus.space.dimension, len(tasks))
        classifier.fit(*ends(taught))
        start, goal, task = ends(asked)
        return (classifier(start, goal).argmax(1) == task).tolist()

    taught = sorted(corpus.side("train"), key=lambda video: video.task)
    folds = [taught[fold::5] for fold in range(5)]
    crossed = [one for fold in folds for one in right([v for v in taught if v not in fold], fold)]
    report("stills, cross-validated: recipe right", f"{100 * np.mean(crossed):.1f}")
    report("stills, test: recipe right", f"{100 * np.mean(right(taught, corpus.side('test'))):.1f}")


def _own_steps(corpus):
    """How often a still is nearer to its own step's text than to the other two of its set."""
    for side in ("train", "test"):
        videos = corpus.side(side)
        texts = [label.step for video in videos for label in video.steps]
        vectors = encoder_for(corpus.space, "steps").embed_texts(texts).reshape(len(videos), 3, -1)
        nearest = (np.array([corpus.features(video) for video in videos]) @ vectors.mT).argmax(2)
        report(f"stills, {side}: own step nearest", f"{100 * (nearest == range(3)).mean():.1f}")
