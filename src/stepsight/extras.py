"""Optional packages, and what to say when one is not installed."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager

from stepsight.errors import StepsightError


@contextmanager
def needing(extra: str, purpose: str) -> Iterator[None]:
    """Turn a failed import of an extra's packages into the command that installs them."""
    try:
        yield
    except ImportError as error:
        from importlib.metadata import requires

        listed = (line.partition("; extra == ") for line in requires("stepsight") or ())
        packages = " ".join(f'"{name}"' for name, _, owner in listed if owner[1:-1] == extra)
        raise StepsightError(
            f"{purpose} needs the extra stepsight[{extra}]. Install it with\n"
            f"  {sys.executable} -m pip install {packages}"
        ) from error
