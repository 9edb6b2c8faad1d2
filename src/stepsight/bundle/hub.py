"""Models in Hugging Face repositories, named hf://OWNER/NAME or hf://OWNER/NAME@REVISION.

The prefix is required. Without it a mistyped `out/model` would fetch a stranger's model.
"""

import re
from pathlib import Path

from stepsight.errors import StepsightError
from stepsight.files import url_parts

REPOSITORY = re.compile(r"\w[\w.-]*/\w[\w.-]*", re.ASCII)


def is_named(model: Path) -> bool:
    return _address(model) is not None


def spelt(model: Path) -> str:
    """A model's folder or repository, as the user wrote it."""
    return f"hf://{_address(model)}" if is_named(model) else str(model)


def fetch(model: Path, file: str, *, beside: Path | None = None) -> Path:
    """One file, from the cache if it is there. `beside` is a fetched file of the same commit."""
    from huggingface_hub import hf_hub_download, try_to_load_from_cache

    repository, _, revision = str(_address(model)).partition("@")
    if not REPOSITORY.fullmatch(repository):
        raise StepsightError(f"{spelt(model)}: write hf://OWNER/NAME or hf://OWNER/NAME@REVISION")
    wanted = beside.parent.name if beside else revision or None
    try:
        cached = try_to_load_from_cache(repository, file, revision=wanted)
        if isinstance(cached, str):
            return Path(cached)
        return Path(hf_hub_download(repository, file, revision=wanted))
    except Exception as error:  # the hub's and its HTTP client's errors share no base
        cause = str(error).strip().partition("\n")[0]
        raise StepsightError(
            f"cannot download {file} of the model {spelt(model)}: {cause}\n"
            "Its first use needs the network, and a private one `hf auth login`."
        ) from error


def _address(model: Path) -> str | None:
    url = url_parts(model)
    return "/".join(url[1]) if url and url[0] == "hf" else None
