"""Download the public knowledge graphs. A download that breaks off carries on where it stopped."""

import http.client
from pathlib import Path
from typing import NamedTuple
from urllib.error import HTTPError
from urllib.request import Request, urlopen

from filelock import FileLock

from knowsight.errors import KnowsightError
from knowsight.knowledge.sources import identify
from knowsight.progress import track

_MEGABYTE = 2**20
_DBPEDIA = "https://downloads.dbpedia.org/2016-10/core-i18n/en"
_GENOME = "https://homes.cs.washington.edu/~ranjay/visualgenome/data/dataset"


class PublicSource(NamedTuple):
    title: str
    licence: str
    files: dict[str, str]
    """From file name to address."""


def _at(base: str, *names: str) -> dict[str, str]:
    return {name: f"{base}/{name}" for name in names}


SOURCES = {
    "conceptnet": PublicSource(
        "ConceptNet 5.7",
        "CC BY-SA 4.0: credit it, and share graphs built from it alike",
        _at("https://s3.amazonaws.com/conceptnet/downloads/2019/edges", "conceptnet-assertions-5.7.0.csv.gz"),
    ),
    "dbpedia": PublicSource(
        "DBpedia 2016-10",
        "CC BY-SA 3.0: credit it, and share graphs built from it alike",
        _at(_DBPEDIA, "article_categories_en.ttl.bz2", "mappingbased_objects_en.ttl.bz2"),
    ),
    "visual-genome": PublicSource(
        "Visual Genome 1.4", "CC BY 4.0: credit it", _at(_GENOME, "relationships.json.zip", "attributes.json.zip")
    ),
    "haspart": PublicSource(
        "hasPartKB",
        "none is stated in its files: see https://allenai.org/data/haspartkb before you pass it on",
        {"hasPartKB.tsv": "https://drive.google.com/uc?export=download&id=1Ev4RqWcPsLI9rgOGAKh-_dFKqcEZ1u-G"},
    ),
}


def fetch(url: str, path: Path) -> None:
    """Download a file of facts, unless it is there. Until it is whole, its name starts with `.partial`."""
    if not url.startswith(("http://", "https://")):
        raise KnowsightError(f"{url} is not an http or https address")
    path.parent.mkdir(parents=True, exist_ok=True)
    partial, version = path.with_name(f".partial.{path.name}"), path.with_name(f".{path.name}.version")
    with FileLock(path.with_name(f".{path.name}.lock")):
        if path.exists():
            return
        try:
            _download(url, partial, version)
        except (OSError, http.client.HTTPException, ValueError) as error:
            raise KnowsightError(f"cannot download {url}: {error}; the same command carries on") from error
        version.unlink(missing_ok=True)
        try:
            if identify(partial) is None:
                raise KnowsightError(f"{url} did not give a file of facts: download {path.name} with a browser")
        except KnowsightError:
            partial.unlink()
            raise
        partial.replace(path)


def _download(url: str, partial: Path, version: Path) -> None:
    """`version` holds the server's mark for the bytes in `partial`, so that a changed file is never spliced."""
    mark = version.read_text() if version.exists() else ""
    have = partial.stat().st_size if mark and partial.exists() else 0
    headers = {"User-Agent": "knowsight", **({"Range": f"bytes={have}-", "If-Range": mark} if have else {})}
    try:
        response = urlopen(Request(url, headers=headers), timeout=60)
    except HTTPError as error:
        if error.code != 416 or not have:
            raise
        if error.headers.get("Content-Range") != f"bytes */{have}":
            version.unlink()
            _download(url, partial, version)
        return
    with response, partial.open("ab") as file:
        if response.status != 206:
            file.truncate(have := 0)
            tag = response.headers.get("ETag", "")
            version.write_text(tag if tag.startswith('"') else response.headers.get("Last-Modified", ""))
        elif not response.headers.get("Content-Range", "").startswith(f"bytes {have}-"):
            version.unlink(missing_ok=True)
            raise ValueError("the server sent another part than the one asked for")
        left = response.length
        blocks = iter(lambda: response.read(_MEGABYTE), b"")
        file.writelines(track(blocks, f"Megabytes of {url.rpartition('/')[2]}", left and left // _MEGABYTE + 1))
        if response.length:
            raise ValueError(f"the connection closed {response.length:,} bytes early")
