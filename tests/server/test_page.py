"""The page in a real browser: Chromium or Chrome from PATH, or else Playwright's own."""

import shutil
from pathlib import Path

import pytest
from playwright.sync_api import expect, sync_playwright

from knowsight.datasets.example import Example
from knowsight.server.api import create_app

KEEPER = "Who is the keeper of this animal?"
MARKUP = "<img src=x onerror=alert(1)>"
TABLE = b"name,keeper\ncat,Day shift\nrocket,Launch team\n"
expect.set_options(timeout=30_000)


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright:
        names = "chromium", "chromium-browser", "google-chrome", playwright.chromium.executable_path
        if not (path := next(filter(None, map(shutil.which, names)), None)):
            pytest.skip("there is no Chromium: install it, or run `playwright install chromium`")
        yield playwright.chromium.launch(executable_path=path)


@pytest.fixture
def page(browser, start, guide, example_photos):
    """The server's page. The test fails if it reaches for another site, or a script breaks or is blocked."""
    examples = [Example(7, "What animal is this?", "cat", example_photos / "cat.jpg", answers=("cat", "cat", "tabby"))]
    address, page, faults = start(create_app(guide, examples)), browser.new_page(), []
    own = address, "blob:", "data:", "file:"
    page.on("request", lambda request: request.url.startswith(own) or faults.append(request.url))
    page.on("console", lambda message: "Content Security Policy" in message.text and faults.append(message.text))
    page.on("pageerror", lambda error: faults.append(error))
    page.on("dialog", lambda dialog: (faults.append(dialog.message), dialog.dismiss()))
    page.goto(address)
    yield page
    page.close()
    assert not faults


def choose(page, label, name, data):
    page.get_by_label(label, exact=True).set_input_files({"name": name, "mimeType": "", "buffer": data})
    expect(page.locator("main")).to_contain_text(name)


def ask(page, question):
    page.get_by_label("Question").fill(question)
    page.get_by_label("Question").press("Enter")


def add(page, *fact):
    for label, text in zip(("Thing", "Relation", "Value"), fact, strict=True):
        page.get_by_label(label, exact=True).fill(text)
    page.get_by_role("button", name="Add fact").click()


def save(page, button):
    with page.expect_download() as download:
        page.get_by_role("button", name=button).click()
    return Path(download.value.path()).read_bytes()


def test_upload_ask_switch_off_add_and_save(page, guide, example_photos, tmp_path):
    answer = page.locator(".ks-answer")
    choose(page, "Photo", "cat.jpg", (example_photos / "cat.jpg").read_bytes())
    choose(page, "Tables of facts", "zoo.csv", TABLE)
    ask(page, KEEPER)
    expect(answer).to_have_text("Day shift")
    expect(page.locator(".ks-facts")).to_contain_text("zoo.csv:2")

    switch = page.get_by_role("switch", name="cat keeper Day shift")
    for shown in ("Not recorded", "Day shift", "Not recorded"):
        switch.press("Space")
        expect(answer).to_have_text(shown)
        expect(switch).to_be_focused()
    expect(page.get_by_role("status")).to_contain_text("Before: Day shift")
    add(page, "cat", "keeper", "=Night shift")
    expect(answer).to_have_text("=Night shift")

    (tmp_path / "zoo.csv").write_bytes(TABLE)
    (tmp_path / "edits.csv").write_bytes(save(page, "Save edits as CSV"))
    assert b"'=Night shift" in (tmp_path / "edits.csv").read_bytes()
    again = guide.with_facts([tmp_path / "zoo.csv", tmp_path / "edits.csv"]).ask(example_photos / "cat.jpg", KEEPER)
    assert again.answer == "=Night shift"

    page.get_by_role("button", name="Remove cat · keeper").click()
    page.get_by_role("button", name="Restore cat · keeper").click()
    expect(answer).to_have_text("Day shift")


def test_markup_stays_text_and_fits_a_phone(page, example_photos, tmp_path):
    page.set_viewport_size({"width": 320, "height": 640})
    choose(page, "Photo", f"{MARKUP}.jpg", (example_photos / "cat.jpg").read_bytes())
    choose(page, "Tables of facts", f"{MARKUP}.csv", TABLE.replace(b"Day shift", (MARKUP + "w" * 80).encode()))
    add(page, MARKUP, MARKUP, MARKUP)
    ask(page, MARKUP)
    expect(page.locator(".ks-question")).to_have_text(MARKUP)
    ask(page, KEEPER)

    def check():
        for part in (".ks-answer", ".ks-graph", ".ks-facts small"):
            expect(page.locator(part).first).to_contain_text(MARKUP)
        expect(page.locator("[onerror]")).to_have_count(0)
        assert page.evaluate("() => document.documentElement.scrollWidth") == 320
        assert page.locator(".ks-photo img").evaluate("image => image.decode().then(() => image.naturalWidth)") > 100

    check()
    (tmp_path / "saved.html").write_bytes(save(page, "Save as a page"))
    page.goto((tmp_path / "saved.html").as_uri())
    check()


def test_a_dropped_file_that_is_no_photo_is_reported(page):
    ask(page, KEEPER)
    expect(page.get_by_role("alert")).to_have_text("Choose a photo first.")
    dropped = page.evaluate_handle(
        "name => { const data = new DataTransfer(); data.items.add(new File(['text'], name)); return data; }", MARKUP
    )
    page.dispatch_event("body", "drop", {"dataTransfer": dropped})
    expect(page.locator("#photo-name")).to_have_text(MARKUP)
    ask(page, KEEPER)
    expect(page.get_by_role("alert")).to_contain_text(f"{MARKUP} is not an image")


def test_a_random_question_shows_its_references_until_it_is_changed(page):
    page.get_by_role("button", name="Random question").click()
    expect(page.locator(".ks-question")).to_have_text("What animal is this?")
    expect(page.get_by_text("Reference answers: cat (2 votes), tabby")).to_be_visible()
    ask(page, "What does it eat?")
    expect(page.locator(".ks-question")).to_have_text("What does it eat?")
    expect(page.get_by_text("Reference answers")).to_be_hidden()
