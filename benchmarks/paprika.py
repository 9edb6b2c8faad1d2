"""The graph's and the adapter's speed against baselines in the same run, and the cook tables."""

import json
import sys
import time
from dataclasses import asdict
from functools import partial
from pathlib import Path

import numpy as np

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
    from stepsight.graph.construction import segments_of
    from stepsight.graph.labels import nrl_names
    from stepsight.pretraining.training import Pretrainer
    from stepsight.recipes import TrainSettings, with_recipes
    from stepsight.training.loop import Run, Trainer

    write_simulated_corpus(scratch / "c", TASKS * VIDEO_SEGMENTS, *write_simulated_steps(scratch))
    command(*_graph_words(scratch, scratch / "c"))
    corpus = Corpus.open(scratch / "c")
    labels = require_graph(corpus).labels
    segments = np.concatenate(list(segments_of(corpus, list(corpus.videos.values()), 9.6)))
    # The eight heads of the authors' released settings, for both kinds.
    names = ["vnm", "vtm-articles", "vtm-videos", "tcl-articles", *nrl_names(2)]
    targets = {name: partial(labels.targets, name) for name in names}
    rates = {}
    for kind, recipes, repeats in (("light", [], 50), ("paper", ["paprika"], 3)):
        settings = with_recipes(TrainSettings(), recipes).pretraining
        network = Pretrainer(settings, segments, targets, np.arange(0, len(segments), 10))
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


def _cluster_headlines(cache):
    from stepsight.encoders import DEFAULT_SENTENCE_ENCODER
    from stepsight.graph.nodes import cluster
    from stepsight.graph.vectors import sentence_vectors

    texts = _headlines()
    vectors = sentence_vectors(texts, DEFAULT_SENTENCE_ENCODER, cache)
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


if __name__ == "__main__":  # a process of its own, so that its peak memory is the clustering's
    print(json.dumps(_cluster_headlines(Path(sys.argv[1]))))
