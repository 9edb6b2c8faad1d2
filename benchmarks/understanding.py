"""Timelines, forecasts, checks and search: accuracy on real recordings, and speed."""

import csv
import random
from dataclasses import replace

import numpy as np

import stepsight
from benchmarks.measuring import command, cook, data, report, seconds
from stepsight import Corpus, Guide, Segment
from stepsight.corpus.catalogue import transaction
from stepsight.encoders import DEFAULT_ENCODER
from stepsight.metrics.timelines import precision_recall, right_seconds
from stepsight.recipes import TrainSettings
from stepsight.trainer import train_model
from stepsight.training.journal import Journal
from stepsight.types import Procedure


def cook_understanding(scratch):
    corpus, folder = cook(scratch), scratch / "model"
    output, took, peak = command("train", corpus, "-o", folder)
    report("full train", f"{took:.0f} s, {peak:.2f} GB")
    held, test = (
        output["validation"]["understanding"],
        stepsight.evaluate(folder, corpus)["understanding"],
    )
    for name in [name for name in test if name not in ("intervals", "findings")]:
        bounds = np.round(test["intervals"].get(name) or [])
        report(name, f"test {test[name]:.2f} {bounds}, cross-validated {held[name]:.2f}")
    for kind in test["findings"]:
        report(kind, f"test {test['findings'][kind]}, cross-validated {held['findings'][kind]}")

    model, opened = stepsight.load(folder), Corpus.open(corpus)
    with (data() / "cook/mistakes.csv").open(encoding="utf-8") as file:
        listed = [
            row
            for row in csv.DictReader(file)
            if opened.videos[row["video"]] in opened.side("test")
        ]
    found = [(v.name, one) for v in opened.side("test") for one in model.check(opened.features(v))]
    for kind, theirs in (("missing", "Missing Step"), ("out_of_order", "Order Error")):
        true = {(row["video"], row["step"]) for row in listed if row["kind"] == theirs}
        ours = {(name, one.step) for name, one in found if one.kind == kind}
        report(
            f"{kind}, against the data set's list",
            precision_recall(len(ours & true), len(ours), len(true)),
        )

    # Each task in turn is left out of training, and its training videos are then strangers.
    flagged = []
    for task in model.manifest.vocabulary.tasks[::2]:
        others = replace(opened, videos={n: v for n, v in opened.videos.items() if v.task != task})
        without = train_model(others, TrainSettings(only="understanding"), Journal())
        flagged += [
            not without.steps(opened.features(v)).known_task
            for v in opened.videos.values()
            if v.task == task
        ]
    report("videos of an untrained recipe flagged as unknown", f"{sum(flagged)} of {len(flagged)}")


def few_labels(scratch):
    """With no training on real stills, and with 0 to 5 labelled videos on handwash."""
    stills = data() / "stills/stills.csv"
    with stills.open(encoding="utf-8") as file:
        header, *rows = csv.reader(file)
    with (scratch / "stills.csv").open("w", encoding="utf-8", newline="") as file:
        tested = [[*row[:4], stills.parent / row[4], row[5]] for row in rows if row[5] == "test"]
        csv.writer(file).writerows([header, *tested])
    stepsight.add(scratch / "stills", steps=scratch / "stills.csv")
    written_steps(Corpus.open(scratch / "stills"), scratch)
    stepsight.add(
        scratch / "handwash", [data() / "handwash/videos"], steps=data() / "handwash/steps.csv"
    )
    handwash(Corpus.open(scratch / "handwash"), scratch)


def written_steps(corpus, scratch):
    """Each set's three stills are held for five seconds; a stranger's step is listed too."""
    videos, right, strangers = corpus.side("test"), [], []
    for video in videos:
        chance, steps = random.Random(video.name), [label.step for label in video.steps]
        stranger = chance.choice(
            chance.choice([v for v in videos if v.task != video.task]).steps
        ).step
        listed = steps.copy()
        listed.insert(chance.randrange(4), stranger)
        (scratch / "steps.txt").write_text("".join(f"- {step}\n" for step in listed), "utf-8")
        timeline = Guide(scratch / "steps.txt", DEFAULT_ENCODER).steps(
            np.repeat(corpus.features(video), 5, 0)
        )
        truth = [Segment(step, 5 * at, 5 * at + 5) for at, step in enumerate(steps)]
        right.append(right_seconds(timeline.segments, truth, 15).mean())
        strangers.append(any(one.step == stranger for one in timeline.segments))
    report("stills, no training: seconds right", f"{100 * np.mean(right):.1f}")
    report("  timelines with the unrelated step", f"{sum(strangers)} of {len(videos)}")


def handwash(corpus, scratch):
    taught, tested = corpus.side("train"), corpus.side("test")
    steps = tuple(label.step for label in max(taught, key=lambda video: len(video.steps)).steps)

    def accuracy(reader):
        timelines = [(reader.steps(corpus.features(video)), video) for video in tested]
        right = [right_seconds(one.segments, v.steps, one.seconds) for one, v in timelines]
        return 100 * np.concatenate(right).mean()

    (scratch / "steps.txt").write_text("\n".join(steps))
    report(
        "handwash, no training: seconds right",
        f"{accuracy(Guide(scratch / 'steps.txt', DEFAULT_ENCODER)):.1f}",
    )
    for count in (0, 1, 2, 5):
        scores = []
        for first in range(len(taught) if 0 < count < len(taught) else 1):
            hidden = (taught * 2)[first + count : first + len(taught)]
            part = replace(
                corpus, videos=corpus.videos | {v.name: replace(v, steps=()) for v in hidden}
            )
            settings = TrainSettings(only="understanding")
            scores.append(
                accuracy(train_model(part, settings, Journal(), [Procedure("wash hands", steps)]))
            )
        report(
            f"handwash, {count} labelled and the procedure",
            f"{np.mean(scores):.1f} (from {min(scores):.1f})",
        )


def reading_speed(scratch):
    corpus = Corpus.open(cook(scratch))
    model = stepsight.train(corpus.path, scratch / "model", only="understanding")
    longest = max(corpus.videos.values(), key=lambda video: video.rows)
    for hours in (1, 10):
        rows = corpus.features(longest)[np.linspace(0, longest.rows - 1, 3600 * hours).astype(int)]
        report(
            f"timeline of {hours} h, Python",
            f"{seconds(lambda rows=rows: model.steps(rows), 3):.2f} s",
        )
        np.save(scratch / "long.npy", rows)
        _, took, peak = command("steps", scratch / "long.npy", "--model", scratch / "model")
        report(f"timeline of {hours} h, command line", f"{took:.1f} s, {peak:.2f} GB")

    (scratch / "rows").mkdir()
    for video in range(1000):  # simulated unit rows, as an encoder would store them
        rows = np.random.default_rng(video).standard_normal((1000, 768), np.float32) / 768**0.5
        np.save(scratch / f"rows/{video}.npy", rows.astype(np.float16))
    stepsight.add(scratch / "large", [scratch / "rows"])
    for kind in ("features", "video"):
        with transaction(scratch / "large", write=True) as db:
            db.execute("UPDATE videos SET kind = ?", (kind,))
        took = seconds(lambda: stepsight.search(scratch / "large", like=rows[:1]), 3)
        report(f"search of 1M simulated rows stored as {kind}", f"{took:.2f} s")
    took = seconds(
        lambda: stepsight.search(scratch / "large", step=longest.steps[0].step, model=model), 1
    )
    report("search of the same for a step", f"{took:.2f} s")
