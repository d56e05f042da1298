import cProfile
import pstats

import pytest
from PIL import ImageEnhance

from knowsight.errors import KnowsightError
from knowsight.perception.photos import Photo
from knowsight.perception.scene import Scene
from knowsight.tables import stored
from knowsight.tables.catalogue import Catalogue
from knowsight.tables.user_facts import Upload, UserFacts

SHOP = """sku,name,supplier,price,weight,made,fragile,materials
00412,kettle,Acme,€12.50,900 g,2019-03-01,no,steel; oak
00413,lamp,Unknown,N/A,2 kg,2021-07-12,yes,glass
00414,umbrella,Borel,,300 g,2020-01-05,no,nylon
00415,vase,Acme,€5.00,1 kg,1999-01-05,yes,clay
00416,vase,Acme,€9.00,1 kg,2001-01-05,yes,clay
"""
MORE = [("Acme", "based in", "Lyon"), ("Unknown", "based in", "Nowhere"), ("Maria", "looks after", "kettle")]


@pytest.fixture(scope="module")
def shop():
    return UserFacts.load([Upload("shop.csv", SHOP.encode()), *MORE])


def ask(facts, thing, question, **options):
    return facts.answer(question, Scene(labels=tuple(thing.split(","))), **options)


def said(*arguments, **options):
    answer = ask(*arguments, **options)
    return "left to the model" if answer is None else answer.answer or answer.status


@pytest.mark.parametrize(
    ("thing", "question", "expected"),
    [
        ("kettle", "What is the SKU of this?", "00412"),
        ("kettle", "HOW MUCH DOES THIS COST 🙂", "€12.50"),
        ("kettle", "Where is the supplier of this based?", "Lyon"),
        ("kettle", "Who looks after this?", "Maria"),
        ("kettle", "Is this supplied by Acme?", "yes"),
        ("kettle", "Is this supplied by Borel?", "no"),
        ("kettle", "Is this made of oak?", "yes"),
        ("kettle", "Is this fragile?", "no"),
        ("kettle", "Does this cost 12.5 euros?", "yes"),
        ("kettle", "Does this weigh more than 1 kg?", "no"),
        ("kettle", "Was this made before 2020?", "yes"),
        ("kettle", "Who supplies the umbrella?", "Borel"),
        ("kettle", "Who supplies item 00414?", "Borel"),
        ("kettle", "Who supplies item 00999?", "unknown_thing"),
        ("kettle", "Which item is supplied by Borel?", "umbrella"),
        ("kettle", "Which thing in this scene is supplied by Acme?", "kettle"),
        ("kettle", "This is supplied by Acme. What is it?", "kettle"),
        ("kettle", "Which of these is supplied by Borel?", "unknown_thing"),
        ("kettle", "How much does it cost in the shop?", "€12.50"),
        ("kettle", "What do you do with this?", "left to the model"),
        ("kettle", "Where is this?", "left to the model"),
        ("kettle", "Who donated this?", "not_recorded"),
        ("kettle", "What is the warranty on this?", "not_recorded"),
        ("kettle", "Which firm sends us these?", "Acme"),
        ("kettle", "What do we charge for one?", "€12.50"),
        ("kettle", "What drink is this used to make?", "left to the model"),
        ("lamp", "What is the price of this?", "N/A"),
        ("lamp", "Where is the supplier of this based?", "not_recorded"),
        ("umbrella", "What is the price of this?", "not_recorded"),
        ("zebra", "Who supplies this?", "unknown_thing"),
        ("zebra", "Which continent is this animal native to?", "left to the model"),
        ("vase", "Who supplies this?", "Acme"),
        ("vase", "What is the price of this?", "ambiguous"),
    ],
)
def test_questions(shop, thing, question, expected):
    assert said(shop, thing, question) == expected


def test_a_question_about_the_place_in_the_photo_is_not_about_a_row():
    depot = UserFacts.load([Upload("t.csv", b"name,location\ntrain,Shed 4\nbus,Yard 2\n")])
    assert said(depot, "train", "Where is this train located?") == "Shed 4"
    for question in ("Where is this station located?", "Where is this mountain located?", "Where was this taken?"):
        assert said(depot, "train", question) == "left to the model"
    gallery = UserFacts.load([Upload("t.csv", b"name,artist\nwatercolor,Ana Roos\nvase,Li Wen\n")])
    assert said(gallery, "watercolor", "Who is the artist of this picture?") == "Ana Roos"
    sights = UserFacts.load([Upload("t.csv", b"name,location\nbridge,Porto\nchurch,Ghent\n")])
    assert said(sights, "bridge", "Where is this bridge located?") == "Porto"


def test_the_facts_cited_are_those_that_the_answer_needs(shop):
    question = "Where is the supplier of this based?"
    [path] = ask(shop, "kettle", question).paths
    assert path.share == 1
    assert [(*fact.triple, fact.source) for fact in path.facts] == [
        ("kettle", "supplier", "Acme", "shop.csv:2"),
        ("Acme", "based in", "Lyon", "added"),
    ]
    for fact in path.facts:
        assert said(shop, "kettle", question, without=[fact.triple]) == "not_recorded"


def test_rows_with_one_name_share_the_evidence_and_keep_their_values(shop):
    assert [path.share for path in ask(shop, "vase", "Who supplies this?").paths] == [0.5, 0.5]
    options = ask(shop, "vase", "What is the price of this?").alternatives
    assert {(option.answer, option.source) for option in options} == {("€5.00", "shop.csv:5"), ("€9.00", "shop.csv:6")}
    assert said(shop, "zebra", "What is the price of this?", about="00416") == "€9.00"
    with pytest.raises(KnowsightError, match="00999"):
        ask(shop, "vase", "What is the price of this?", about="00999")


def test_files_that_disagree_show_both_sources(shop):
    both = shop.plus([Upload("new.csv", "SKU,price\n00412,€14.00\n00414,€3.00\n".encode())])
    answer = ask(both, "kettle", "What is the price of this?")
    assert (answer.status, {option.source for option in answer.alternatives}) == (
        "ambiguous",
        {"shop.csv:2", "new.csv:2"},
    )
    assert said(both, "umbrella", "What is the price of this?") == "€3.00"


def test_a_number_links_only_from_a_column_of_references():
    works = Upload("works.csv", b"id,title,artist id,copies\n1,vase,2,1\n2,clock,1,2\n")
    facts = UserFacts.load([works, Upload("artists.csv", b"id,name,birthplace\n1,Ana Roos,Ghent\n2,Li Wen,Xian\n")])
    assert said(facts, "vase", "Who is the artist of this?") == "Li Wen"
    assert said(facts, "vase", "What is the birthplace of the artist of this?") == "Xian"
    assert said(facts, "vase", "How many copies of this are there?") == "1"


def test_general_triples_answer_only_for_their_own_thing():
    fact = ("lion", "eats", "zebra")
    facts = UserFacts.load([fact])
    assert said(facts, "lion", "What does this animal eat?") == "zebra"
    assert said(facts, "zebra", "What eats this animal?") == "lion"
    assert said(facts, "zebra", "What does this animal eat?") == "left to the model"
    assert said(facts, "cow", "What does this animal eat?") == "left to the model"
    assert said(facts, "cow", "What does this animal eat?", facts_only=True) == "unknown_thing"
    assert said(facts, "lion", "What does this animal eat?", without=[fact]) == "left to the model"
    assert facts.graph().fact(0).triple == fact


def test_work_grows_no_faster_than_the_rows():
    def calls(count):
        rows = "".join(f"A{n},vase {n},Donor {n},Case {n % 9}\n" for n in range(count))
        with cProfile.Profile() as profile:
            facts = UserFacts.load([Upload("t.csv", f"id,name,donor,location\n{rows}".encode())])
            assert facts.answer("Who is the donor of A7?", Scene()).answer == "Donor 7"
            assert Catalogue(facts.tables).pictured_routes
        return pstats.Stats(profile).total_calls

    calls(10)
    assert calls(1000) < 11 * calls(100)


def test_no_row_reaches_the_general_graph(shop):
    assert shop.graph() is None


def test_facts_can_be_removed_and_added_again(shop):
    fact = ("kettle", "supplier", "Acme")
    assert said(shop.minus([fact]), "kettle", "Who supplies this?") == "not_recorded"
    assert said(shop.minus([fact]).plus([("kettle", "supplier", "Zed")]), "kettle", "Who supplies this?") == "Zed"
    assert said(shop.minus([fact]).plus([fact]), "kettle", "Who supplies this?") == "Acme"


def test_an_edited_file_and_a_built_folder_answer_as_the_file_does(tmp_path):
    path = tmp_path / "shop.csv"
    path.write_text(SHOP, encoding="utf-8")
    facts = UserFacts.load([path])
    assert facts.refreshed() is facts
    path.write_text(SHOP + "00417,clock,Zed\n", encoding="utf-8")
    stored.keep(stored.read_tables(path), tmp_path / "built")
    answer = ask(facts.refreshed(), "clock", "Who supplies this?")
    assert answer.answer == "Zed"
    assert answer == ask(UserFacts.load([tmp_path / "built"]), "clock", "Who supplies this?")


def test_names_are_seen_in_real_photos(example_photos):
    facts = UserFacts.load([Upload("t.csv", b"name,kind,owner\ncat,,Ana\nrocket,,Ben\ndog,,Cy\nEspresso,scooter,Di\n")])
    answers = [
        facts.answer("Who owns this?", Scene(Photo(example_photos / f"{name}.jpg")))
        for name in ("cat", "rocket", "coffee")
    ]
    assert [answer.answer or answer.status for answer in answers] == ["Ana", "Ben", "unknown_thing"]


def test_example_photos_find_an_altered_copy_and_refuse_a_stranger(example_photos):
    photos = {f"Q{at}.jpg": (example_photos / f"{name}.jpg").read_bytes() for at, name in enumerate(["cat", "coffee"])}
    facts = UserFacts.load([Upload("t.csv", b"id,title,owner\nQ0,Untitled,Ana\nQ1,Untitled,Ben\n", photos)])
    image = Photo(example_photos / "coffee.jpg").image
    copy = (
        image.rotate(10).crop((image.width // 8, image.height // 8, image.width, image.height)).rotate(90, expand=True)
    )
    answer = facts.answer("Who owns this?", Scene(Photo(ImageEnhance.Brightness(copy).enhance(0.7))))
    assert (answer.answer, answer.paths[0].facts[0].source) == ("Ben", "t.csv:3")
    placed = UserFacts.load([Upload("t.csv", b"id,title,location\nQ0,Untitled,Hall 1\nQ1,Untitled,Hall 2\n", photos)])
    assert placed.answer("Where is this picture located?", Scene(Photo(copy))).answer == "Hall 2"
    assert facts.answer("Who owns this?", Scene(Photo(example_photos / "rocket.jpg"))).status == "unknown_thing"
