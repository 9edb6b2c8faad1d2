"""Where a corpus's files are kept: in a folder, or under a prefix of an S3 bucket."""

from pathlib import Path

from stepsight.errors import StepsightError
from stepsight.extras import needing
from stepsight.files import cache_folder, url_parts
from stepsight.storage.store import Folder, LostRaceError, Store

__all__ = ["Folder", "LostRaceError", "Store", "store_at"]


def store_at(place: Path | str) -> Store:
    """The store at a folder or an s3:// address. A bucket's local mirror stands for the bucket."""
    mirrors = cache_folder() / "s3"
    if url := url_parts(place):
        scheme, parts = url
    elif Path(place).is_relative_to(mirrors):
        scheme, parts = "s3", Path(place).relative_to(mirrors).parts
    else:
        return Folder(Path(place))
    if scheme != "s3" or not parts or ".." in parts:
        raise StepsightError(f"{place}: a corpus is a folder, or s3://BUCKET/PREFIX")
    with needing("s3", "a corpus in a bucket"):
        from stepsight.storage.bucket import Bucket
    return Bucket(parts[0], "/".join(parts[1:]), mirrors.joinpath(*parts))
