"""The one model of step order, learnt from labels or read from a procedure."""

from stepsight.order.task_order import TaskOrder

__all__ = ["TaskOrder"]
