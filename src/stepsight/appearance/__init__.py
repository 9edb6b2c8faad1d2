"""What tasks and steps look like, fitted in closed form; the timeline and the planner share it."""

from stepsight.appearance.looks import Appearance

__all__ = ["Appearance"]
