"""The graph of steps, a task or a step at a time."""

from typing import Annotated

from fastapi import APIRouter, HTTPException, Query

from stepsight.web.graph_views import GraphView
from stepsight.web.routes.shared import Work
from stepsight.web.schemas import GraphMatches, GraphSource, StepDetail, TaskGraph
from stepsight.web.workspace import Workspace

router = APIRouter(prefix="/graph/{source}", tags=["graph"])


@router.get("")
def matches(
    work: Work, source: GraphSource, words: Annotated[str, Query(max_length=200)] = ""
) -> GraphMatches:
    """The first tasks and steps that have all the words."""
    return _view(work, source).matches(words)


@router.get("/task")
def task(work: Work, source: GraphSource, name: str) -> TaskGraph:
    """A task's steps with their heaviest transitions."""
    view = _view(work, source)
    if name not in view.tasks:
        raise HTTPException(404, f"the graph has no task {name!r}")
    return view.task(name, work.shelf())


@router.get("/steps/{node}")
def step(work: Work, source: GraphSource, node: int) -> StepDetail:
    """A step's wordings, tasks, neighbours and clips."""
    view = _view(work, source)
    if not 0 <= node < len(view.texts):
        raise HTTPException(404, f"the graph has no step {node}")
    return view.step(node, work.shelf())


def _view(work: Workspace, source: GraphSource) -> GraphView:
    if source == "order":
        return work.order()
    if not work.has_graph:
        raise HTTPException(404, "the corpus has no knowledge graph; `stepsight graph` makes one")
    return work.knowledge()
