"""The graph's and the adapter's speed against baselines in the same run, and the cook tables."""

import json
import os
import sys
import time
from collections import defaultdict
from dataclasses import asdict, replace
from functools import partial

import numpy as np
from huggingface_hub import constants

from benchmarks.measuring import command, cook, data, process, report, seconds
from stepsight.corpus import Corpus
from stepsight.corpus.catalogue import put_setting, transaction
from stepsight.corpus.store import feature_file
from stepsight.formats.procedures import read_procedures
from stepsight.types import FeatureSpace

# The paper's sizes.
STEPS, NODES, ARTICLES, TASKS, WIDTH, VIDEO_SEGMENTS = 10_588, 10_038, 1_053, 1_059, 512, 44
COOK_TABLES = ("paprika-objectives", "paprika-few", "paprika-heads")


def write_simulated_steps(folder):
    """Articles, matching vectors, and sentence vectors of which 550 repeat another."""
    chance = np.random.default_rng(0)
    articles = np.array_split(np.arange(STEPS), ARTICLES)
    lines = [
        json.dumps({"task": f"task {number}", "steps": [f"step {step}" for step in steps]})
        for number, steps in enumerate(articles)
    ]
    (folder / "steps.jsonl").write_text("\n".join(lines))
    vectors = chance.standard_normal((STEPS, WIDTH), np.float32) / WIDTH**0.5
    meaning = np.concatenate([np.arange(NODES), chance.integers(NODES, size=STEPS - NODES)])
    sentences = chance.standard_normal((NODES, 768), np.float32)[chance.permutation(meaning)]
    np.save(folder / "vectors.npy", vectors)
    np.save(folder / "sentences.npy", sentences)
    return articles, vectors


def write_simulated_corpus(folder, segments, articles, vectors):
    """Videos that walk through an article under noise, so nearly all matched triples differ."""
    chance = np.random.default_rng(1)
    with transaction(folder, write=True) as db:
        put_setting(db, "space", asdict(FeatureSpace("simulated", WIDTH, 1 / 9.6)))
        for number, first in enumerate(range(0, segments, VIDEO_SEGMENTS)):
            count, task = min(VIDEO_SEGMENTS, segments - first), number % TASKS
            shown = np.sort(chance.choice(articles[task % ARTICLES], count))
            rows = 5 * vectors[shown] + chance.standard_normal((count, WIDTH), np.float32)
            name = f"{number:08x}"[::-1]
            (file := feature_file(folder, name)).parent.mkdir(parents=True, exist_ok=True)
            np.save(file, rows.astype(np.float16))
            db.execute("INSERT INTO videos VALUES (?, ?, ?, 'features', '[]')", (name, count, name))
            sides = json.dumps({"default": "train"})
            db.execute("INSERT INTO labels VALUES (?, ?, ?)", (name, f"task {task}", sides))


def _graph_words(scratch, corpus):
    return (
        *("graph", corpus, "--procedures", scratch / "steps.jsonl"),
        *("--vectors", scratch / "vectors.npy", "--sentences", scratch / "sentences.npy"),
    )


def bare_product_seconds(segments, block=2048):
    """The float32 scores alone, into one buffer, from the faster of numpy and torch."""
    import torch

    rows, columns = torch.randn(block, WIDTH), torch.randn(STEPS, WIDTH).T
    out = torch.empty(block, STEPS)
    products = (
        partial(torch.mm, rows, columns, out=out),
        partial(np.matmul, rows.numpy(), columns.numpy(), out=out.numpy()),
    )
    return min(seconds(product, 15) for product in products) * segments / block


def graph_scale(scratch):
    articles, vectors = write_simulated_steps(scratch)
    for segments in (100_000, 1_000_000):
        write_simulated_corpus(corpus := scratch / str(segments), segments, articles, vectors)
        before = bare_product_seconds(segments)
        summary, took, peak = command(*_graph_words(scratch, corpus))
        bare = (before + bare_product_seconds(segments)) / 2
        name = f"{segments:,} simulated segments"
        report(f"{name}: bare product", f"{bare:.1f} s")
        report(
            f"{name}: whole command", f"{took:.1f} s = {took / bare:.2f} products, {peak:.2f} GB"
        )
        report(
            f"{name}: stored",
            f"{summary['label_bytes'] / segments:.1f} bytes of labels a segment, "
            f"{summary['nodes']:,} nodes, {summary['edges']:,} edges",
        )


def pretraining_speed(scratch):
    from stepsight.graph.building import require_graph
    from stepsight.graph.labels import nrl_names
    from stepsight.graph.material import segments_of
    from stepsight.pretraining.stream import Pool
    from stepsight.pretraining.training import Pretrainer
    from stepsight.recipes import TrainSettings, with_recipes
    from stepsight.training.loop import Run, Trainer

    write_simulated_corpus(scratch / "c", TASKS * VIDEO_SEGMENTS, *write_simulated_steps(scratch))
    command(*_graph_words(scratch, scratch / "c"))
    corpus = Corpus.open(scratch / "c")
    labels = require_graph(corpus).labels
    segments = np.concatenate(list(segments_of(corpus, list(corpus.videos.values()), 9.6)))
    pool = Pool(segments, np.arange(len(segments)))
    # The eight heads of the authors' released settings, for both kinds.
    names = ["vnm", "vtm-articles", "vtm-videos", "tcl-articles", *nrl_names(2)]
    targets = {name: partial(labels.targets, name) for name in names}
    rates = {}
    for kind, recipes, repeats in (("light", [], 50), ("paper", ["paprika"], 3)):
        settings = with_recipes(TrainSettings(), recipes).pretraining
        network = Pretrainer(settings, lambda step: pool, targets)
        trainer = Trainer(network, settings.schedule, Run(1000))
        rates[kind] = settings.schedule.batch / seconds(
            partial(trainer.step, network.loss), repeats
        )
        size = sum(parameter.numel() for parameter in network.parameters())
        report(
            f"{kind} heads, {labels.graph.nodes:,} nodes, {size:,} parameters",
            f"{rates[kind]:,.0f} simulated segments a second",
        )
    report("light against the paper's", f"{rates['light'] / rates['paper']:.0f} times")


def _headlines():
    procedures = read_procedures(data() / "wikihow/procedures.jsonl")
    return [step for procedure in procedures for step in procedure.steps]


def _cluster_headlines():
    from stepsight.encoders import DEFAULT_SENTENCE_ENCODER
    from stepsight.graph.nodes import cluster
    from stepsight.graph.vectors import sentence_vectors

    texts = _headlines()
    vectors = sentence_vectors(texts, DEFAULT_SENTENCE_ENCODER)
    began = time.perf_counter()
    node_of = cluster(vectors, 0.09)
    took, merged = time.perf_counter() - began, {}
    for text, node in zip(texts, node_of.tolist()):
        merged.setdefault(node, set()).add(text)
    examples = sorted(map(sorted, merged.values()), key=len, reverse=True)[:1000:100]
    return {"steps": len(texts), "nodes": len(merged), "seconds": took, "examples": examples}


def wikihow_clustering(scratch):
    found, took, peak = process("-m", "benchmarks.paprika", scratch)
    report(f"{found['steps']:,} headlines: embed and cluster", f"{took:.0f} s, {peak:.2f} GB")
    report("clustering alone", f"{found['seconds']:.1f} s, {found['nodes']:,} nodes")
    for texts in found["examples"]:
        report(f"a node of {len(texts)} texts", " | ".join(texts[:4]))


def cook_paprika(scratch):
    tables = [word for name in COOK_TABLES for word in ("--table", name)]
    words = ["-o", scratch / "out", "--procedures", data() / "cook/task_graphs.json", *tables]
    _, took, peak = command("reproduce", cook(scratch), *words)
    for name in COOK_TABLES:
        print((scratch / "out" / f"{name}.md").read_text())
    report("the three tables", f"{took / 60:.1f} min, {peak:.2f} GB")


def _first_match_accuracy(built, corpus, videos):
    """Of the segments whose middle lies in a labelled step, the percentage matched to it first."""
    graph, names, hits = built.graph, {video.name for video in videos}, []
    node_of = dict(zip(graph.steps, graph.node_of))
    for segment, node in enumerate(built.labels.ranked["vnm"][built.labels.triple_of, 0]):
        name, start, end = graph.segments.place(segment)
        steps = corpus.videos[name].steps if name in names else ()
        if shown := [
            node_of[one.step] for one in steps if one.start <= (start + end) / 2 < one.end
        ]:
            hits.append(node in shown)
    return 100 * np.mean(hits)


def cook_diagnosis(scratch):
    """Whether the pseudo labels limit the adapter. Three folds of the training videos only."""
    from stepsight.evaluation.paprika_tables import FEW_LABELLED, first_of_each_task
    from stepsight.graph.construction import construct
    from stepsight.graph.settings import GraphSettings
    from stepsight.graph.store import GraphInputs
    from stepsight.pretraining.settings import PretrainSettings
    from stepsight.pretraining.training import train_adapter
    from stepsight.protocols.folds import fold_numbers
    from stepsight.protocols.vocabulary import Vocabulary
    from stepsight.training.journal import Journal
    from stepsight.understanding.head_settings import HeadSettings
    from stepsight.understanding.heads import Recognisers, train_recognisers

    corpus, figures = Corpus.open(cook(scratch)), defaultdict(list)
    procedures = read_procedures(data() / "cook/task_graphs.json")
    inputs = GraphInputs(procedures, GraphSettings(spare_validation=False))
    training = corpus.side("train")

    def graph_of(videos, labelled):
        seen = {v.name: v if v in labelled else replace(v, task=None, steps=()) for v in videos}
        part = replace(corpus, videos=seen)
        return part, construct(part, inputs)

    for fold in range(3):
        held = [v for v, own in zip(training, fold_numbers(training, 0, 3)) if own == fold]
        rest = [video for video in training if video not in held]
        few, run = (
            first_of_each_task(rest, FEW_LABELLED, fold),
            {"seed": fold, "journal": Journal()},
        )
        adapters = {"no adapter": None}
        for name, labelled in (("2 a recipe", few), ("all", rest)):
            built = graph_of(training, labelled)[1]
            figures[f"first match right, {name} labelled: on those, on held-out"].append(
                [_first_match_accuracy(built, corpus, videos) for videos in (labelled, held)]
            )
            adapters[f"adapter from {name}"] = train_adapter(
                *graph_of(rest, labelled), PretrainSettings(), **run
            ).module
        for name, adapter in adapters.items():
            heads = Recognisers(
                HeadSettings(), Vocabulary(False).extended(few), corpus.space.dimension
            )
            found = train_recognisers(heads, corpus, few, held, adapter=adapter, **run)
            figures[f"MLP on 2 a recipe, {name}: TR, SR, SF"].append(list(found.values()))
    for name, values in figures.items():
        report(name, ", ".join(f"{value:.1f}" for value in np.mean(values, 0)))


if __name__ == "__main__":  # a process of its own, so that its peak memory is the clustering's
    os.environ["HF_HOME"], os.environ["XDG_CACHE_HOME"] = constants.HF_HOME, sys.argv[1]
    print(json.dumps(_cluster_headlines()))
