"""The result of adding to a corpus."""

from dataclasses import dataclass, field


@dataclass
class Added:
    """What a call to `add` did. `skipped` has a message for each file that could not be used."""

    added: list[str] = field(default_factory=list)
    unchanged: list[str] = field(default_factory=list)
    skipped: list[str] = field(default_factory=list)
    labels_without_video: list[str] = field(default_factory=list)
