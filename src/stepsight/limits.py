"""Bounds on input, well above real use, so that a slip is refused before it fills memory."""

from stepsight.errors import StepsightError

PICTURE_PIXELS = 150_000_000
VIDEO_SECONDS = 48 * 3600
RATE_HZ = 60
TABLE_BYTES = 256 * 2**20
STEP_CLASSES = 50_000
STEPS_IN_A_TASK = 500
HORIZON = 12
REQUIRED_STEPS = 6
RESULTS = 1000
SAMPLES = 100_000


def enforce(amount: float, limit: float, what: str) -> None:
    """Refuse an `amount` of `what` that is past its limit."""
    if amount > limit:
        raise StepsightError(f"{what} is {amount:,.0f}, and the limit is {limit:,.0f}")
