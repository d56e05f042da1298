"""The one explanation view, for a file, a notebook and the server. It needs no script and no network."""

import base64
import io
import re
from collections import Counter
from collections.abc import Iterable
from functools import cache
from importlib.resources import files
from pathlib import PureWindowsPath
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined

from knowsight.answer import Answer, Fact, Triple
from knowsight.explanation.layout import lanes
from knowsight.perception.photos import Photo
from knowsight.text import concept_key

PAGE_POLICY = "default-src 'none'; img-src data:; style-src 'unsafe-inline'; base-uri 'none'; form-action 'none'"
"""The content security policy of an exported page: it can load and run nothing."""
MOST_SEEN = 6
"""How many of the things seen are shown, besides those that a path uses."""

_ABSOLUTE = re.compile(r"(file:|[A-Za-z]:|~[^/\\]*)?[/\\]")


def page(answer: Answer) -> str:
    """A whole HTML document that works offline."""
    return document(answer.question, _explanation(answer))


def fragment(answer: Answer) -> str:
    """HTML to put inside another page, such as a notebook. Its styles reach nothing outside it."""
    return styled(_explanation(answer))


def editable(answer: Answer, off: Iterable[Triple]) -> str:
    """The view without `stylesheet()`, with a switch on each fact, those that are `off` included."""
    return _explanation(answer, switches=True, off=off)


def document(title: str, body: str) -> str:
    """Wrap rendered HTML into an offline page."""
    return render("page.html", title=title, body=styled(body), policy=PAGE_POLICY)


def styled(body: str) -> str:
    return f"<style>{stylesheet()}</style>\n{body}"


@cache
def stylesheet() -> str:
    return files(__package__).joinpath("templates/view.css").read_text(encoding="utf-8")


def render(template: str, **values: Any) -> str:
    """Fill a template, escaping every value. Lone surrogates, which no file can hold, become question marks."""
    return _templates().get_template(template).render(**values).encode(errors="replace").decode()


def percent(fraction: float) -> str:
    """A whole percentage that rounds neither a small share to nothing nor a doubt to certainty."""
    if 0 < fraction < 0.005:
        return "<1%"
    return ">99%" if 0.995 <= fraction < 1 - 1e-9 else f"{fraction:.0%}"


def _explanation(answer: Answer, switches: bool = False, off: Iterable[Triple] = ()) -> str:
    shares: Counter[Fact] = Counter()
    for path in answer.paths:
        shares.update(dict.fromkeys(path.facts, path.share))
    cited = {concept_key(name) for fact in shares for name in (fact.head, fact.tail)}
    things = [thing for at, thing in enumerate(answer.seen) if at < MOST_SEEN or concept_key(thing.concept) in cited]
    return render("answer.html", answer=answer, things=things, facts=shares.items(), switches=switches, off=list(off))


def _photo(photo: Photo, side: int) -> str:
    """The pixels alone, encoded afresh, so that nothing of the original file's metadata travels with them."""
    image, encoded = photo.image.copy(), io.BytesIO()
    image.thumbnail((side, side))
    image.save(encoded, "JPEG", quality=80)
    return "data:image/jpeg;base64," + base64.b64encode(encoded.getvalue()).decode()


def _source(source: str) -> str:
    """A source without the folders of an absolute path, which would tell of the machine that made the page."""
    return PureWindowsPath(source).name if _ABSOLUTE.match(source) else source


@cache
def _templates() -> Environment:
    templates = Environment(
        loader=PackageLoader("knowsight.explanation"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        auto_reload=False,
    )
    templates.filters.update(percent=percent, source=_source, photo=_photo, lanes=lanes)
    return templates
