"""Each fast path of the graph against a plain loop that follows the paper's wording."""

import math
from collections import Counter, defaultdict
from itertools import pairwise
from unittest import mock

import numpy as np
import pytest

from stepsight.graph import edges, nodes
from stepsight.graph.knowledge import Graph, SegmentIndex
from stepsight.graph.labels import BEAM, pseudo_labels
from stepsight.graph.matching import match
from stepsight.types import Procedure

STEPS, THRESHOLD = 150, 5.0
LENGTHS = [1, 23, 2, 700, 11, 40]
TASKS = ["b", "a", None, "c", "d", "e"]


@pytest.fixture(scope="module", params=[0, 1])
def case(request):
    chance = np.random.default_rng(request.param)
    vectors = chance.normal(size=(STEPS, 8)).astype(np.float32)
    videos = [chance.normal(size=(length, 8)).astype(np.float32) for length in LENGTHS]
    videos[1][4] = 0  # a segment that matches nothing
    meanings = chance.normal(size=(120, 32))[chance.integers(120, size=STEPS)]
    node_of = nodes.cluster(meanings, 0.09)
    with mock.patch("stepsight.graph.matching._BLOCK_SCORES", 1):  # a video spans two blocks
        matches = match(videos, sum(LENGTHS), vectors, node_of, THRESHOLD)
    return np.concatenate(videos).astype(float) @ vectors.T.astype(float), node_of, matches


def best(scores, count):
    return [at for at in np.argsort(-scores, kind="stable")[:count].tolist() if scores[at] > 0]


def listed(ids):
    return [at for at in ids.tolist() if at >= 0]


def test_nodes_are_the_chains_of_close_steps(monkeypatch):
    monkeypatch.setattr(nodes, "_BLOCK_SCORES", 2000)
    vectors = np.random.default_rng(0).normal(size=(300, 5))
    unit = vectors / np.linalg.norm(vectors, axis=1, keepdims=True)
    expected, count = {}, 0
    for seed in range(300):
        waiting = [] if seed in expected else [seed]
        count += len(waiting)
        while waiting:
            expected[step := waiting.pop()] = count - 1
            waiting += [
                at for at in np.flatnonzero(1 - unit @ unit[step] < 0.07) if at not in expected
            ]
    assert 20 < count < 250
    assert nodes.cluster(vectors, 0.07).tolist() == [expected[step] for step in range(300)]
    assert nodes.cluster(np.ones((3, 2)), 0).tolist() == [0, 1, 2]


def test_matches_equal_the_dense_scores(case):
    scores, node_of, matches = case
    np.testing.assert_allclose(matches.above.toarray(), scores * (scores > THRESHOLD), rtol=1e-5)
    for row, steps, found, values in zip(scores, matches.steps, matches.nodes, matches.node_scores):
        by_node = np.array([row[node_of == node].max() for node in range(node_of.max() + 1)])
        assert (listed(steps), listed(found)) == (best(row, 3), best(by_node, 3))
        np.testing.assert_allclose(values[found >= 0], by_node[listed(found)], rtol=1e-5)


def test_one_step_is_enough_to_match():
    rows = np.array([[1], [-1]], np.float32)
    matches = match([rows], 2, np.ones((1, 1)), np.zeros(1, int), 0.5)
    assert matches.nodes.tolist() == [[0, -1, -1], [-1, -1, -1]]


def seen_edges(matches, node_of, rule="above"):
    matched = edges.edge_matches(matches, rule, THRESHOLD)
    return edges.between_nodes(edges.video_edges(matched, np.cumsum([0, *LENGTHS]), 300), node_of)


@pytest.mark.parametrize("rule", ["above", "top", "top-above"])
def test_video_edges_equal_the_sums_over_neighbouring_segments(case, rule):
    scores, node_of, matches = case

    def matched(row):
        steps = range(STEPS) if rule == "above" else best(row, 3)
        return [step for step in steps if rule == "top" or row[step] > THRESHOLD]

    sums = Counter()
    for video in np.split(scores, np.cumsum(LENGTHS)[:-1]):
        for earlier, later in pairwise(video):
            following = matched(later)
            for p in matched(earlier):
                for q in following:
                    sums[p, q] += (p != q) * earlier[p] * later[q] * (10 / THRESHOLD) ** 2
    expected, largest = np.zeros((node_of.max() + 1,) * 2), max(sums.values())
    for (p, q), total in sums.items():
        if total > 300:
            pair = node_of[p], node_of[q]
            expected[pair] = max(expected[pair], math.log(total) / math.log(largest))
    assert 0 < np.count_nonzero(expected) < expected.size
    np.testing.assert_allclose(seen_edges(matches, node_of, rule).toarray(), expected, rtol=1e-5)


def test_article_edges_follow_the_list_or_the_direct_dependencies():
    partial = Procedure("b", ("x", "y", "z", "w"), ((0, 2), (1, 2), (2, 3), (0, 3)))
    found = edges.article_edges(
        [Procedure("a", ("p", "q")), partial, Procedure("c", ("r", "s"), ())]
    )
    assert sorted(zip(found.row, found.col)) == [(0, 1), (2, 4), (3, 4), (4, 5)]


def reached(sources, table, length):
    """Each candidate at the most that a source gives it; ties go to the earlier source."""
    offers = [
        (-np.float32(gain) * np.float32(weight), rank, candidate)
        for rank, (source, gain) in enumerate(sources)
        for candidate, weight in table[source].items()
    ]
    found = {}
    for score, _, candidate in sorted(offers):
        found.setdefault(candidate, -score)
    return list(found.items())[:length]


@pytest.mark.parametrize("matched", [1, 3])
def test_every_label_equals_its_definition(case, matched):
    _, node_of, matches = case
    procedures = [Procedure(f"task {n % 12}", tuple(map(str, range(10)))) for n in range(15)]
    written = edges.between_nodes(edges.article_edges(procedures), node_of)
    index = SegmentIndex(tuple("uvwxyz"), np.cumsum([0, *LENGTHS]), np.ones(6), np.array(LENGTHS))
    empty = np.empty((node_of.max() + 1, 0))
    graph = Graph(procedures, node_of, written, seen_edges(matches, node_of), index, empty, empty)
    labels = pseudo_labels(graph, matches, TASKS, matched=matched, hops=3)

    weights = np.maximum(graph.written.toarray(), graph.seen.toarray())
    assert (weights > 0).sum(1).max() > BEAM
    ways = {
        way: [{at: row[at] for at in np.flatnonzero(row).tolist()} for row in table]
        for way, table in (("out", weights), ("in", weights.T))
    }
    tasks_of, nodes_of = defaultdict(Counter), defaultdict(Counter)
    for task, found in zip(np.repeat(np.array(TASKS), LENGTHS), matches.nodes[:, :matched]):
        for node in listed(found) if task else []:
            tasks_of[node]["abcde".index(task)] += 1
            nodes_of["abcde".index(task)][node] += 1
    for segment in [5, *range(0, sum(LENGTHS), 9)]:
        vnm = listed(matches.nodes[segment, :matched])
        articles = {step // 10 % 12 for step in range(STEPS) if node_of[step] in vnm}
        tasks = [task for task, _ in reached([(node, 1) for node in vnm], tasks_of, 3)]
        expected = {
            "vnm": vnm,
            "vsm": listed(matches.steps[segment]),
            "vtm-articles": articles,
            "tcl-articles": {node_of[step] for step in range(STEPS) if step // 10 % 12 in articles},
            "vtm-videos": tasks,
            "tcl-videos": [
                node for node, _ in reached([(task, 1) for task in tasks], nodes_of, 10)
            ],
        }
        for way, table in ways.items():
            beam = [(node, 1) for node in vnm]
            for hop, positives in ((1, 5), (2, 3), (3, 3)):
                beam = reached(beam, table, BEAM)
                expected[f"nrl-{way}-{hop}"] = [node for node, _ in beam[:positives]]
        assert set(expected) == set(labels.names)
        for name, ids in expected.items():
            assert type(ids)(labels.targets(name, np.array([segment])).indices.tolist()) == ids, (
                name
            )
