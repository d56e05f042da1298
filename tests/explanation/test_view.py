import base64
import io
import re
from dataclasses import replace
from html.parser import HTMLParser

import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from knowsight.answer import Alternative, Answer, Fact, FactPath, Seen, Step
from knowsight.explanation.layout import follow, lanes
from knowsight.explanation.view import editable, fragment, page, percent
from knowsight.perception.photos import Photo

HOLDS, MADE = Fact("glass", "holds", "wine", "bar.csv:3"), Fact("wine", "made from", "grape", "drinks.csv:12")
GROWS = Fact("grapes", "grow on", "vine", "wordnet")
GRAPE = Answer(
    "grape",
    0.93,
    decided_by="facts",
    seen=(Seen("glass", 0.9), Seen("vine", 0.4)),
    paths=(FactPath(0.6, (HOLDS, MADE)), FactPath(0.2, (GROWS,)), FactPath(0.1, (MADE,))),
)


class Parsed(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.structure, self.text = [], ""
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        self.structure.append((tag, [name for name, _ in attributes]))

    def handle_data(self, data):
        if self.lasttag != "style":
            self.text += data


def saying(text):
    """An answer with this text in every place that takes text."""
    thing, other = Seen(text, 0.5, (0.1, 0.2, 0.6, 0.9)), Alternative(text, 0.1, text)
    return Answer(
        text,
        0.5,
        alternatives=(other,),
        branches={text: 1.0},
        branch_answers={text: (other,)},
        seen=(thing,),
        paths=(FactPath(1.0, (Fact(text, text, text, text),)),),
        steps=(Step(text, 1.0, (text,), (thing,)),),
        question=text,
        photo=Photo(Image.new("RGB", (8, 6))),
    )


@given(st.lists(st.sampled_from([*"<>\"'&\\ \ud800é", "<script>", "</style>", " onload=", "{{ 1 }}"]), min_size=1))
def test_no_text_changes_the_markup(pieces):
    text = "x" + "".join(pieces)
    for show in (page, fragment, lambda answer: editable(answer, [(answer.question,) * 3])):
        shown = Parsed(show(saying(text)))
        assert shown.structure == Parsed(show(saying("x"))).structure
        assert text.replace("\ud800", "?") in shown.text


def test_a_page_shows_all_of_the_evidence():
    answer = replace(
        GRAPE,
        branches={"vlm": 0.55, "paths": 0.45},
        branch_answers={"vlm": (Alternative("plum", 0.31),)},
        steps=(Step("transform", 0.7, ("left", "of"), (Seen("bottle", 0.8),)),),
    )
    text = " ".join(Parsed(answer.to_html()).text.split())
    for expected in ("93% confidence", "Decided by facts", "glass 90%", "vlm weight 55%", "plum 31%", "left of"):
        assert expected in text
    assert "wine made from grape drinks.csv:12 70%" in text
    assert "bottle (80%)" in text


@pytest.mark.parametrize("status", ["not_recorded", "unknown_thing", "ambiguous"])
def test_a_decline_is_named_and_shows_no_confidence(status):
    text = Parsed(Answer(None, 0, status, (Alternative("Hall 2", 0.5, "zoo.csv:4"),))._repr_html_()).text
    assert status.replace("_", " ").capitalize() in text
    assert "zoo.csv:4" in text
    assert "None" not in text
    assert "confidence" not in text


@pytest.mark.parametrize("folder", ["/home/private/", "C:\\private\\", "\\\\private\\share\\", "~/private/"])
def test_a_page_carries_no_metadata_path_or_link(tmp_path, folder):
    exif = Image.Exif()
    exif[0x010F], exif[0x0112] = "private camera", 6
    Image.new("RGB", (40, 20), "red").save(tmp_path / "private.jpg", exif=exif, comment="private", xmp=b"private")
    source = f"{folder}drinks.csv:12"
    html = page(
        replace(
            GRAPE,
            photo=Photo(tmp_path / "private.jpg"),
            alternatives=(Alternative("plum", 0.1, source),),
            paths=(FactPath(1, (replace(MADE, source=source),)),),
        )
    )
    (address,) = re.findall(r'(?:src|href)="([^"]*)"', html)
    photo = base64.b64decode(address.removeprefix("data:image/jpeg;base64,"))
    assert Image.open(io.BytesIO(photo)).size == (20, 40)
    assert b"private" not in photo
    assert "private" not in html
    assert html.count(">drinks.csv:12<") == 2


@given(st.lists(st.booleans(), min_size=1, max_size=4))
def test_the_direction_of_each_step_is_recovered(backward):
    concepts = tuple(f"thing {at}" for at in range(len(backward) + 1))
    ends = [concepts[at : at + 2][:: -1 if back else 1] for at, back in enumerate(backward)]
    route = follow([Fact(head, "near", tail) for head, tail in ends], concepts[-1])
    assert (route.concepts, route.backward) == (concepts, tuple(backward))


def test_lanes_join_where_paths_meet():
    poured = FactPath(0.3, (Fact("wine", "kept in", "bottle"), MADE))
    cells = lanes(replace(GRAPE, paths=(GRAPE.paths[0], poured, GRAPE.paths[1])))
    assert {(cell.text, cell.row, cell.rows, cell.column, cell.role) for cell in cells if cell.role} == {
        ("glass", 1, 1, 1, "seen"),
        ("bottle", 2, 1, 1, "start"),
        ("vine", 3, 1, 1, "seen"),
        ("wine", 1, 2, 3, "between"),
        ("grape", 1, 3, 5, "answer"),
    }
    assert {(cell.text, cell.columns, round(cell.share, 6), cell.backward) for cell in cells if not cell.role} == {
        ("holds", 1, 0.6, False),
        ("kept in", 1, 0.3, True),
        ("made from", 1, 0.9, False),
        ("grow on", 3, 0.2, True),
    }


def test_percentages_keep_doubt_visible():
    assert [percent(value) for value in (0, 0.001, 0.5, 0.999, 1)] == ["0%", "<1%", "50%", ">99%", "100%"]
