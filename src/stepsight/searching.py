"""Searching a corpus by a phrase, a picture or a step."""

from pathlib import Path

from stepsight import limits
from stepsight.appearance.statistics import unit_rows, view_through
from stepsight.corpus import Corpus
from stepsight.errors import StepsightError
from stepsight.formats.tables import named
from stepsight.model import Model, load
from stepsight.moments import Given, read_moment
from stepsight.protocols.windows import PROTOCOLS
from stepsight.understanding.search import Match, nearest_moments, step_moments


def search(
    corpus: Corpus | Path | str,
    phrase: str | None = None,
    *,
    like: Given | None = None,
    step: str | None = None,
    model: Model | Path | str | None = None,
    top: int = 10,
) -> list[Match]:
    """The best moments for one of: a `phrase`; a picture, FILE@TIME or rows to look `like`; or a
    `step` that `model` knows.
    """
    corpus = corpus if isinstance(corpus, Corpus) else Corpus.open(corpus)
    limits.enforce(top, limits.RESULTS, "the number of results")
    if [bool(phrase), like is not None, bool(step)].count(True) != 1 or top < 1:
        raise StepsightError("give one thing to search for: a phrase, --like or --step")
    if step:
        if model is None:
            raise StepsightError("searching for a step needs the --model that knows it")
        model = model if isinstance(model, Model) else load(model)
        model.manifest.features.require(
            corpus.space, holder="the model", newcomer=f"the corpus {corpus}"
        )
        step = named(step, model.manifest.vocabulary.steps, "step")
        view = view_through(model.adapter_for("reader"))
        return step_moments(corpus, model.reader, view, step, top)
    if like is not None:
        rows = read_moment(like, "start", corpus.space, PROTOCOLS["centred"]).rows
        return nearest_moments(corpus, unit_rows(rows).mean(0).numpy(), top)

    from stepsight.encoders.pictures import encoder_for

    [query] = encoder_for(corpus.space, repr(phrase)).embed_texts([str(phrase)])
    return nearest_moments(corpus, query, top)
