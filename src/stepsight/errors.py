"""The errors that a user can cause and put right."""


class StepsightError(Exception):
    """A mistake in the input. The message names the cause; the command line exits with 2."""


class UnreadableFileError(StepsightError):
    """One file cannot be used. Commands that take many files skip it and go on."""

    def __init__(self, path: object, cause: object) -> None:
        super().__init__(f"{path}: {cause}")


class FeatureMismatchError(StepsightError):
    """Features of different encoders, widths or rates would have been mixed."""
