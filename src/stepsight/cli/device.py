"""The --device option of every command that runs a model."""

import inspect
import os
from collections.abc import Callable
from functools import wraps
from typing import Annotated, Any

import typer

_OPTION = inspect.Parameter(
    "device",
    inspect.Parameter.KEYWORD_ONLY,
    default=None,
    annotation=Annotated[
        str | None, typer.Option(metavar="NAME", help="cpu, cuda, cuda:N or mps; a GPU by default.")
    ],
)


def with_device_option(command: Callable[..., None]) -> Callable[..., None]:
    """The option sets STEPSIGHT_DEVICE, so that the command's own processes follow it too."""

    @wraps(command)
    def on_device(*, device: str | None, **options: Any) -> None:
        if device:
            from stepsight.device import device as chosen

            os.environ["STEPSIGHT_DEVICE"] = device
            chosen()  # refuses a device that is not there before any work is done
        command(**options)

    signature = inspect.signature(command)
    parameters = [*signature.parameters.values(), _OPTION]
    vars(on_device)["__signature__"] = signature.replace(parameters=parameters)
    return on_device
