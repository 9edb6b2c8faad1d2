import numpy as np
import pytest

from stepsight.order import TaskOrder
from stepsight.order.learning import with_procedures
from stepsight.protocols.vocabulary import Vocabulary
from stepsight.types import Procedure, Segment, Timeline
from stepsight.understanding.findings import findings_of

STEPS = ("boil", "steep", "milk", "sugar", "serve")
LEARNT = TaskOrder(
    5, ((0, 1, 2, 3, 4), (0, 1, 3, 2, 4), (0, 1, 2, 4), (0, 1, 3, 2, 4), (0, 1, 1, 2, 4))
)


def written(*steps, before=None):
    return TaskOrder(5, ()).following(Procedure("tea", steps or STEPS, before), STEPS)


def found(order, *done):
    timeline = Timeline(
        "tea", [Segment(step, 10 * at, 10 * at + 8) for at, step in enumerate(done)], 60
    )
    return [
        (one.kind, one.step, one.time, one.detail) for one in findings_of(timeline, STEPS, order)
    ]


def test_transitions_favour_what_was_seen_and_rule_nothing_out():
    assert LEARNT.transitions.sum(1) == pytest.approx(1)
    assert LEARNT.transitions[:, :5].min() > 0
    assert LEARNT.transitions.argmax(1).tolist() == [1, 2, 4, 2, 5, 0]


def test_only_an_order_that_is_nearly_always_kept_is_a_rule():
    assert LEARNT.rules[0, 4] and not LEARNT.rules[4, 0]
    assert not LEARNT.rules[2, 3] and not LEARNT.rules[3, 2]
    assert found(LEARNT, "boil", "steep", "sugar", "milk", "serve") == []


def test_a_missing_step_is_placed_where_it_was_due():
    assert found(LEARNT, "boil", "milk", "sugar", "serve") == [
        ("missing", "steep", 8, "due after 'boil'")
    ]


def test_the_one_misplaced_step_is_blamed():
    assert found(written(), "serve", "boil", "steep", "milk", "sugar") == [
        ("out_of_order", "serve", 0, "done before 'boil'")
    ]
    assert found(written(), "steep", "milk", "sugar", "serve", "Boil") == [
        ("out_of_order", "boil", 40, "done after 'steep'")
    ]


def test_stated_pairs_bind_through_a_missing_step_and_leave_the_rest_free():
    order = written(before=((0, 1), (1, 4)))
    assert found(order, "sugar", "milk", "boil", "steep", "serve") == []
    assert {one[:2] for one in found(order, "serve", "boil", "milk", "sugar")} == {
        ("missing", "steep"),
        ("out_of_order", "serve"),
    }
    assert all(one.index(0) < one.index(1) < one.index(4) for one in order.sequences)


def test_a_step_written_twice_contradicts_nothing():
    order = written("boil", "steep", "boil", "serve")
    assert not np.any(order.rules & order.rules.T)
    assert found(order, "boil", "steep", "boil", "serve") == []


def test_a_procedure_joins_the_labelled_task_whose_steps_it_has():
    labelled = Vocabulary(False, ("procedure",), STEPS[:3], ((0, 1, 2),))
    procedures = [Procedure("Tea", ("Boil", "steep", "serve")), Procedure("toast", ("grill",))]
    vocabulary, spelt = with_procedures(labelled, procedures)
    assert spelt[0] == Procedure("procedure", ("boil", "steep", "serve"))
    assert (vocabulary.tasks, vocabulary.texts(0)) == (
        ("procedure", "toast"),
        ("boil", "steep", "milk", "serve"),
    )
