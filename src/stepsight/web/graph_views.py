"""Small pieces of a graph of steps, which may be far too large to send whole."""

from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Iterator, Sequence
from functools import cached_property
from itertools import islice

import numpy as np

from stepsight.graph import knowledge
from stepsight.order.learning import learn_orders
from stepsight.protocols.vocabulary import Vocabulary
from stepsight.types import Array
from stepsight.web.advisor import Advisor
from stepsight.web.schemas import Clip, Edge, GraphMatches, Neighbour, Node, StepDetail, TaskGraph
from stepsight.web.shelf import Shelf

_MATCHES, _NODES, _EDGES_A_NODE, _NEIGHBOURS, _TEXTS = 40, 80, 4, 8, 12


class GraphView(ABC):
    """`texts` has the wordings of each node; the first is its name."""

    tasks: Sequence[str]
    texts: Sequence[Sequence[str]]

    def matches(self, words: str) -> GraphMatches:
        wanted = words.casefold().split()

        def fitting(texts: Sequence[str]) -> Iterator[int]:
            found = (at for at, text in enumerate(texts) if all(word in text for word in wanted))
            return islice(found, _MATCHES)

        tasks, steps = self._folded
        return GraphMatches(
            all_tasks=len(tasks),
            all_nodes=len(steps),
            tasks=[self.tasks[at] for at in fitting(tasks)],
            steps=[Node(id=at, step=self.texts[at][0]) for at in fitting(steps if wanted else ())],
        )

    def task(self, name: str, shelf: Shelf) -> TaskGraph:
        every = self.nodes_of(name)
        shown = every[:_NODES]
        edges = [
            Edge(source=shown[at], target=shown[other], weight=float(row[other]))
            for at, row in enumerate(self.weights(shown))
            for other in np.argsort(-row, kind="stable")[:_EDGES_A_NODE]
            if row[other] > 0 and other != at
        ]
        nodes = [
            Node(id=at, step=self.texts[at][0], example=next(iter(self.clips(at, shelf)), None))
            for at in shown
        ]
        return TaskGraph(task=name, steps=len(every), nodes=nodes, edges=edges)

    def step(self, node: int, shelf: Shelf) -> StepDetail:
        before, after = self.neighbours(node)
        return StepDetail(
            id=node,
            headlines=list(self.texts[node][:_TEXTS]),
            tasks=self.tasks_of(node)[:_TEXTS],
            before=before[:_NEIGHBOURS],
            after=after[:_NEIGHBOURS],
            clips=self.clips(node, shelf),
        )

    @cached_property
    def _folded(self) -> tuple[list[str], list[str]]:
        steps = ["\n".join(texts).casefold() for texts in self.texts]
        return [task.casefold() for task in self.tasks], steps

    @abstractmethod
    def nodes_of(self, task: str) -> list[int]:
        """A task's nodes in their usual order."""

    @abstractmethod
    def weights(self, nodes: list[int]) -> Array:
        """(nodes, nodes): the edges among some nodes of one task."""

    @abstractmethod
    def neighbours(self, node: int) -> tuple[list[Neighbour], list[Neighbour]]:
        """What comes before and after, the heaviest first."""

    @abstractmethod
    def tasks_of(self, node: int) -> list[str]: ...

    @abstractmethod
    def clips(self, node: int, shelf: Shelf) -> list[Clip]: ...


class OrderView(GraphView):
    """The step order of the model, or else of the procedure, or else of the labels.

    A node is one of the vocabulary's cells. An edge is the share of a step's occurrences that
    the other step followed.
    """

    def __init__(self, shelf: Shelf, advisor: Advisor) -> None:
        self._advisor = advisor
        if known := advisor.model.manifest if advisor.model else advisor.guide:
            self.names, self._orders = known.vocabulary, known.orders
        else:
            videos = [video for video in shelf.corpus.videos.values() if video.steps]
            self.names = Vocabulary(merged=False).extended(videos)
            self._orders = learn_orders(self.names, videos)
        self.tasks = self.names.tasks
        self.texts = [[self.names.steps[step]] for step in self.names.cell_step]

    def nodes_of(self, task: str) -> list[int]:
        at = self.names.task_id(task)
        usual = np.argsort(self._orders[at].precedes.sum(0), kind="stable")
        return [int(cell) for cell in self.names.first_cell[at] + usual]

    def weights(self, nodes: list[int]) -> Array:
        if not nodes:
            return np.zeros((0, 0))
        first, shares = self._shares(nodes[0])
        slots = np.array(nodes) - first
        among: Array = shares[np.ix_(slots, slots)]
        return among

    def neighbours(self, node: int) -> tuple[list[Neighbour], list[Neighbour]]:
        first, shares = self._shares(node)

        def ranked(weights: Array) -> list[Neighbour]:
            heaviest = Counter(dict(enumerate(weights.tolist(), first))).most_common()
            return [
                Neighbour(id=cell, step=self.texts[cell][0], weight=weight)
                for cell, weight in heaviest
                if weight
            ]

        return ranked(shares[:, node - first]), ranked(shares[node - first])

    def tasks_of(self, node: int) -> list[str]:
        return [self.tasks[self.names.cell_task[node]]]

    def clips(self, node: int, shelf: Shelf) -> list[Clip]:
        return examples(shelf, self._advisor, self.tasks_of(node)[0], self.texts[node][0])

    def _shares(self, node: int) -> tuple[int, Array]:
        """The first cell of a node's task, and that task's edges."""
        task = int(self.names.cell_task[node])
        order = self._orders[task]
        counts = np.zeros((order.size, order.size))
        for pair, count in order.successions.items():
            counts[pair] = count
        return int(self.names.first_cell[task]), counts / order.counts.sum(0).clip(1)[:, None]


class KnowledgeView(GraphView):
    """The corpus's stored procedural knowledge graph."""

    def __init__(self, graph: knowledge.Graph) -> None:
        self._graph, self.tasks, self.texts = graph, graph.tasks, graph.headlines
        self._members: dict[str, dict[int, None]] = {task: {} for task in graph.tasks}
        owners = (procedure.task for procedure in graph.procedures for _ in procedure.steps)
        for task, node in zip(owners, graph.node_of.tolist()):
            self._members[task][node] = None

    def nodes_of(self, task: str) -> list[int]:
        return list(self._members[task])

    def weights(self, nodes: list[int]) -> Array:
        among: Array = self._graph.weights[nodes][:, nodes].toarray()
        return among

    def neighbours(self, node: int) -> tuple[list[Neighbour], list[Neighbour]]:
        before, after = (
            [
                Neighbour(id=one.node, step=one.step, weight=one.weight, source=one.source)
                for one in found[:_NEIGHBOURS]
            ]
            for found in (self._graph.before(node), self._graph.after(node))
        )
        return before, after

    def tasks_of(self, node: int) -> list[str]:
        return self._graph.tasks_of(node)

    def clips(self, node: int, shelf: Shelf) -> list[Clip]:
        return [shelf.clip(one.video, one.start, one.end) for one in self._graph.sightings(node)]


def examples(shelf: Shelf, advisor: Advisor, task: str, step: str) -> list[Clip]:
    """Clips of a step: labelled ones, or else the surest predicted ones."""
    return shelf.clips(task, step) or [
        shelf.clip(name, one.start, one.end) for name, one in advisor.surest(task, step, 3)
    ]
