"""The few numbers that turn scores into probabilities. Cross-validation sets them."""

from stepsight.settings import Settings


class Tuning(Settings):
    """The defaults stand where there are too few videos to validate on."""

    # A row's log emission is sharpness * cosine; background has its bias added to its cosine.
    sharpness: float = 6.0
    background_bias: float = 0.05
    # Weights of features, which the function of each name lists.
    task: tuple[float, ...] = (0.5, 0.1)
    clip: tuple[float, ...] = (0.5, 20.0, 0.5, 0.5)
    forecast: tuple[float, ...] = (1.0, 0.6, 0.7, 0.6, 0.3)
    confidence: tuple[float, ...] = (0.0, 0.6, 1.5)
    missing: tuple[float, ...] = (0.0, 0.7, 0.0, -1.0)
    # A finding is asserted from this probability on.
    missing_from: float = 0.5
    # A video is of no known task if it fits worse, or lies further away, than these.
    least_fit: float = 0.01
    most_novelty: float = 2.0
