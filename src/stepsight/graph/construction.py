"""From procedures and a corpus's training videos to a graph with its pseudo labels."""

import logging
import math
from collections.abc import Iterator, Sequence
from functools import partial

import numpy as np
from scipy import sparse

from stepsight import limits
from stepsight.cluster import workers_at
from stepsight.corpus import Corpus, Video
from stepsight.encoders.interface import plugged_in
from stepsight.errors import StepsightError
from stepsight.graph import edges, nodes, vectors
from stepsight.graph.knowledge import Graph, SegmentIndex
from stepsight.graph.labels import pseudo_labels
from stepsight.graph.matching import TOP, Matches
from stepsight.graph.material import graph_videos, identity_of, segments_of
from stepsight.graph.ranking import MOST_IDS, Ranked
from stepsight.graph.scoring import Scoring
from stepsight.graph.settings import GraphSettings
from stepsight.graph.store import BuiltGraph, GraphInputs
from stepsight.protocols.segments import rows_per_segment
from stepsight.storage import store_at
from stepsight.types import Array, FeatureSpace

log = logging.getLogger(__name__)

_SAMPLED_VIDEOS, _SAMPLED_SCORES = 256, 2**24


def construct(corpus: Corpus, inputs: GraphInputs, cluster: str | None = None) -> BuiltGraph:
    """Make the graph in memory."""
    settings, procedures = inputs.settings, inputs.procedures
    videos = graph_videos(corpus, settings)
    texts = [step for procedure in procedures for step in procedure.steps]
    limits.enforce(len(texts), MOST_IDS - 1, "the number of written steps")
    sentences = inputs.supplied.get("sentences")
    source, steps = _step_vectors(corpus, videos, inputs)
    if sentences is None and settings.merge_distance:
        sentences = vectors.sentence_vectors(texts, settings.sentence_encoder)
    if source == "supplied":
        vectors.refuse_sentences(corpus, steps.vectors, sentences)
    node_of = (
        np.arange(len(texts))
        if sentences is None
        else nodes.cluster(sentences, settings.merge_distance)
    )

    index = _index(corpus, videos, settings.segment_seconds)
    matches, threshold = _matches(corpus, videos, settings, steps, node_of, index, cluster)
    edge_threshold = settings.edge_threshold or edges.derived_edge_threshold(len(index))
    matched = edges.edge_matches(matches, settings.edge_matches, threshold)
    seen = edges.video_edges(matched, index.starts, edge_threshold)
    if not seen.nnz:
        problem = (
            f"no two steps follow each other in the videos with a sum above {edge_threshold:g}"
        )
        if settings.edge_threshold:
            raise StepsightError(f"{problem}; lower the edge threshold, or leave it to be derived")
        log.warning("%s, so all edges come from the written order", problem)
    written = edges.between_nodes(edges.article_edges(procedures), node_of)
    best = _best_segments(matches, int(node_of.max()) + 1, threshold)
    graph = Graph(procedures, node_of, written, edges.between_nodes(seen, node_of), index, *best)
    tasks = [video.task for video in videos]
    labels = pseudo_labels(
        graph, matches, tasks, matched=settings.matched_nodes, hops=settings.hops
    )
    derived = {
        "vectors": source,
        "match_threshold": threshold,
        "edge_threshold": edge_threshold,
        "matched_segments": int(np.count_nonzero(np.diff(matches.above.indptr))),
    }
    labelled = sorted(video.fingerprint for video in videos if video.task)
    return BuiltGraph(inputs, labels, identity_of(corpus, videos, inputs), labelled, derived)


def _step_vectors(
    corpus: Corpus, videos: Sequence[Video], inputs: GraphInputs
) -> tuple[str, vectors.StepVectors]:
    if "vectors" in inputs.supplied:
        return "supplied", vectors.from_array(corpus, inputs.supplied["vectors"])
    source = inputs.settings.vectors
    # Features that were only named, such as "s3d", come with no model that could be loaded.
    name = corpus.space.encoder
    loadable = corpus.space.revision or "/" in name or plugged_in(name)
    if source == "text" or (source == "auto" and loadable):
        texts = [step for procedure in inputs.procedures for step in procedure.steps]
        return "text", vectors.from_text(corpus, texts)
    return "examples", vectors.from_examples(corpus, inputs.procedures, videos)


def _index(corpus: Corpus, videos: Sequence[Video], seconds: float) -> SegmentIndex:
    rate = corpus.space.rate
    rows = np.array([video.rows for video in videos])
    sizes = np.array([rows_per_segment(seconds, rate, video) for video in videos])
    starts = np.concatenate([[0], np.cumsum(-(-rows // sizes))])
    return SegmentIndex(tuple(video.name for video in videos), starts, sizes / rate, rows / rate)


def _matches(
    corpus: Corpus,
    videos: Sequence[Video],
    settings: GraphSettings,
    steps: vectors.StepVectors,
    node_of: Array,
    index: SegmentIndex,
    cluster: str | None,
) -> tuple[Matches, float]:
    """The matches, and the threshold that was used."""
    threshold, seconds = settings.match_threshold, settings.segment_seconds
    if threshold is None:
        some = videos[:: math.ceil(len(videos) / _SAMPLED_VIDEOS)]
        sample = np.concatenate(list(map(steps.centred, segments_of(corpus, some, seconds))))
        stride = math.ceil(len(sample) * len(node_of) / _SAMPLED_SCORES)
        threshold = steps.derived_threshold(sample[::stride])
    segments = partial(_centred_segments, str(corpus), corpus.space, seconds, steps)
    scoring = Scoring(str(corpus), segments, steps.vectors, node_of, threshold)
    with workers_at(cluster) as workers:
        matches = scoring.run(videos, index.starts, workers)
    if not matches.above.nnz:
        needed = f"above {threshold:.3g}" if math.isfinite(threshold) else "a positive one"
        raise StepsightError(
            f"no segment of {corpus} matches any written step: the best score is "
            f"{matches.step_scores.max():.3g}, and a match needs {needed}. Check that the "
            "procedures describe these videos and that the step vectors are of the same encoder"
        )
    return matches, threshold


def _centred_segments(
    address: str,
    space: FeatureSpace,
    seconds: float,
    steps: vectors.StepVectors,
    videos: Sequence[Video],
) -> Iterator[Array]:
    """A worker is sent the corpus's address, and not its whole catalogue."""
    corpus = Corpus(store_at(address).folder, space, {})
    return map(steps.centred, segments_of(corpus, videos, seconds))


def _best_segments(matches: Matches, node_count: int, threshold: float) -> tuple[Array, Array]:
    """Of the segments that have a node among their three and above the threshold, the best."""
    sure = matches.node_scores > threshold
    places = (matches.nodes[sure].astype(np.int32), sure.nonzero()[0])
    scores = sparse.coo_array((matches.node_scores[sure], places), (node_count, len(sure)))
    best = Ranked.of_rows(scores, TOP)
    return best.ids[:-1], best.scores[:-1]
