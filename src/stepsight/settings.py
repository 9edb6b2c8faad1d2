"""The base of all settings: frozen, closed to unknown keys, and checked on creation."""

from collections.abc import Mapping
from typing import Any, Self

from pydantic import BaseModel, ConfigDict, ValidationError

from stepsight.errors import StepsightError


class Settings(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    def changed(self, changes: Mapping[str, Any], origin: object = "the settings") -> Self:
        """A copy with `changes` merged in, table by table. A change to None is no change."""
        try:
            return self.model_validate(_merged(self.model_dump(), changes))
        except ValidationError as error:
            problems = "; ".join(_problem(one["loc"], one["msg"]) for one in error.errors())
            raise StepsightError(f"{origin}: {problems}") from error


def _problem(place: tuple[int | str, ...], message: str) -> str:
    message = message.removeprefix("Value error, ")
    return f"{'.'.join(map(str, place))}: {message}" if place else message


def _merged(base: dict[str, Any], changes: Mapping[str, Any]) -> dict[str, Any]:
    for key, value in changes.items():
        if isinstance(value, Mapping) and isinstance(base.get(key), dict):
            base[key] = _merged(base[key], value)
        elif value is not None:
            base[key] = value
    return base
