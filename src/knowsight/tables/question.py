"""Take a question apart: the thing that it names or points at, the values that it mentions, and what form it has."""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise

from knowsight.knowledge.linking import STOP_WORDS
from knowsight.tables.catalogue import Catalogue
from knowsight.tables.everyday import ANYTHING, CLASSES, PLACES, is_visible
from knowsight.tables.table import Table, Thing, key_of
from knowsight.text import singular, words

LONGEST_NAME = 12
_POINTERS = frozenset({"this", "these", "that", "those"})
_AUXILIARIES = frozenset(
    "is are was were does do did has have had can could will would should may must isnt arent doesnt wasnt".split()
)
FUNCTION_WORDS = (STOP_WORDS - {"name", "called", "kind", "type", "sort", "used", "use"}) | ANYTHING | _AUXILIARIES
FUNCTION_WORDS |= {"me", "tell", "give", "whoever", "else", "other", "same", "must", "exactly", "currently", "now"}
_ADJECTIVES = frozenset(
    """red orange yellow green blue purple pink brown black white grey gray big large small little tall old new young
    wooden metal plastic striped particular very left right front""".split()
)
_OURS = frozenset("we our ours us staff colleague employee customer customers visitor visitors".split())
_ID_CUES = frozenset("id number no nr sku code ref reference row record accession lot tag".split()) | ANYTHING
_COURTESY = re.compile(
    r"^(?:(?:hi|hello|hey|ok|okay|so|and|please|quick question) )*"
    r"(?:(?:(?:can|could|would|will) you (?:please )?(?:tell me|say|check|look up|find out|remind me)"
    r"|do (?:you|we) know|i(?:d| would)? (?:like|want|need) to know|i wonder|any idea|tell me|remind me) (?!about\b))?"
    r"| (?:please|thanks)$"
)
_SOURCE = r"\baccording to (?:the|our|my) \w+ ?| in (?:the|our|my) (?:catalog(?:ue)?|spreadsheet|records|database)\b"
_PHOTO = (
    r"(?:(?:shown|seen|pictured|visible|depicted) )?(?:in|on|from) (?:the|this|my) "
    r"(?:photo|photograph|picture|image|shot|snapshot|scene|frame|view)\b"
)
_IN_PHOTO = re.compile(rf" ?(?:(?:that is |that )?{_PHOTO}|\b(?:shown|seen|pictured) here\b|\bpictured\b|\bhere$)")


@dataclass(frozen=True)
class Question:
    """One way to read a question. In `words` its subject has become "this"."""

    words: tuple[str, ...]
    named: tuple[Thing, ...] = ()
    """The things that it names, as "the pizza" and "item 00412" do."""
    by_id: bool = False
    """Whether it gives an id. With nothing `named`, that id is in no table."""
    noun: str = ""
    """The key of the name or kind that it calls its subject by."""
    values: tuple[str, ...] = ()
    """The keys of recorded values among its words."""
    looks_at_photo: bool = False

    @property
    def text(self) -> str:
        return " ".join(self.words) + "?"

    @cached_property
    def content(self) -> tuple[str, ...]:
        """The words that say what is asked."""
        given = {word for value in self.values for word in value.split()} if self.states_value else set()
        kept = [word for word in self.words if singular(word) not in given and not word[0].isdigit()]
        return tuple(dict.fromkeys(word for word in kept if not {word, singular(word)} & FUNCTION_WORDS))

    @property
    def is_vague(self) -> bool:
        """Whether nothing in it says what is asked, as in "Where is this?" but not in "Where is this from?"."""
        telling = re.search(r"^(how (much|many)|whose|who has)\b|\b(from|by|we|our)\b", self.text)
        return not (self.content or self.values or telling)

    @property
    def is_ours(self) -> bool:
        """Whether it has a word of someone who works with the collection."""
        return not _OURS.isdisjoint(self.words)

    @property
    def is_yes_no(self) -> bool:
        return bool(self.words) and self.words[0] in (*_AUXILIARIES, "if", "whether")

    @property
    def has_subject(self) -> bool:
        text = " ".join(self.words)
        return re.search(r"\b(this|it|its|they|their|them)\b|(?<!^which of )\b(these|those)\b", text) is not None

    @property
    def place(self) -> str:
        """The noun, where its only subject is a place: "Where is this street?"."""
        nouns = [self.noun, *(singular(word) for before, word in pairwise(self.words) if before in _POINTERS)]
        nouns += ["photo"] * (self.words[-2:] == ("this", "taken") and not self.noun)
        is_only = _pointers(self.words) == 1 and not self.named
        return next((noun for noun in nouns if is_only and noun in PLACES), "")

    @property
    def states_value(self) -> bool:
        """Whether a value among its words is given, as in "Is this from Acme?" and "What is on shelf B2?"."""
        return self.is_yes_no or not self.has_subject or self.asks_for_things

    @property
    def asks_for_things(self) -> bool:
        """As in "Which item is on shelf B2?"."""
        opening = re.match(r"(?:which|what|name the) (\w+)", " ".join(self.words))
        is_generic = opening is not None and singular(opening[1]) in (*ANYTHING, "of")
        return is_generic and (not self.has_subject or bool(self.values))

    @property
    def names_a_property(self) -> bool:
        """As in "What is the warranty on this?"."""
        return re.fullmatch(r"(what|who) is (the|its|this)( \w+){1,2}( (of|on|for) this)?\?", self.text) is not None

    @property
    def asks_for_peers(self) -> bool:
        """As in "What else has the same supplier?"."""
        text = " ".join(self.words)
        opening = re.match(r"(?:which|what|who|how many) (?:else|other)\b", text)
        return bool(opening and not re.search(r"\b(name|names|called|known)\b", text)) or (
            "same" in self.words and not self.is_yes_no
        )


def plain_words(text: str) -> list[str]:
    """A question's words without courtesies and without references to the photo or the table."""
    text = re.sub(r"(?i)\b(what|who|where|when|how)['’]s\b", r"\1 is", text)
    text = _IN_PHOTO.sub("", re.sub(_SOURCE, "", _COURTESY.sub("", " ".join(words(text)))))
    return re.sub(r" (?:exactly|again|at the moment|these days|right now)$|^quickly ", "", text).split()


def readings(text: str, catalogue: Catalogue) -> list[Question]:
    """The ways to read a question. There are several where it names several things, or a name is also a value."""
    tokens = plain_words(text)
    keys = [singular(word) for word in tokens]
    plain = Question(
        tuple(tokens),
        looks_at_photo=bool(re.search(rf"{_PHOTO}|\b(here|this|these|shown|pictured|visible|see)\b", text.casefold())),
    )
    found: list[Question] = []
    for start, stop, key in _spans(keys, lambda key: bool(catalogue.called(key))):
        things = catalogue.called(key)
        is_wording = set(key.split()) <= FUNCTION_WORDS | catalogue.header_words
        if by_id := [thing for thing in things if thing.id and key_of(thing.id) == key]:
            before = keys[start - 1] if start else ""
            if (
                before in _ID_CUES
                or f"#{tokens[start]}" in text
                or (not is_wording and _is_id(key, before, plain, catalogue))
            ):
                found.insert(0, _about(plain, start, stop, named=catalogue.distinct(by_id), by_id=True))
        elif not (is_wording or key.isdecimal() or _is_predicate(tokens, start, stop)):
            about = _about(plain, start, stop, named=tuple(things), noun=key)
            has_article = start > 0 and tokens[start - 1] in (*_POINTERS, "the")
            others = {"it", "its"} & set(tokens[:start] if has_article else tokens)
            is_title = " " in key and not catalogue.is_value(key) and not plain.is_yes_no
            if is_title or (_pointers(about.words) < 2 and not others):
                found.append(about)
    if not found or not found[0].by_id:
        if unknown := _unknown_id(text, plain, catalogue):
            found = [unknown]
        elif not found or any(_pointers(q.words) > 1 or catalogue.is_value(q.noun) for q in found if not q.by_id):
            found.append(_by_kind(plain, keys, catalogue))
    return [_finished(question, catalogue) for question in found[:4]]


def _spans(keys: list[str], known: Callable[[str], bool]) -> Iterator[tuple[int, int, str]]:
    """The longest known phrases, from left to right."""
    start = 0
    while start < len(keys):
        stops = range(min(len(keys), start + LONGEST_NAME), start, -1)
        stop = next((stop for stop in stops if known(" ".join(keys[start:stop]))), None)
        if stop:
            yield start, stop, " ".join(keys[start:stop])
        start = stop or start + 1


def _pointers(tokens: tuple[str, ...]) -> int:
    return sum(word in ("this", "these") for word in tokens)


def _is_distinctive(key: str) -> bool:
    """Whether an id could not just as well be a number or a word of the question."""
    return re.fullmatch(r"[1-9]\d{0,3}|\d+[.,]\d\d?|[a-z]+", key) is None


def _is_id(key: str, before: str, question: Question, catalogue: Catalogue) -> bool:
    """Whether an id that no word announces is the subject, and not a value as in "Which item costs 12?"."""
    if _is_distinctive(key):
        return not (question.has_subject and question.is_yes_no)
    is_given = question.is_yes_no or question.asks_for_things or before in catalogue.header_words
    return not question.has_subject and not (is_given and key[0].isdigit())


def _is_predicate(tokens: list[str], start: int, stop: int) -> bool:
    """Whether a noun after "this" is what is said of it: "Is this glass?", "What does this drink?"."""
    if not start or tokens[start - 1] not in _POINTERS or set(tokens[stop:]) - FUNCTION_WORDS:
        return False
    verb = tokens[start - 2] if start > 1 else ""
    if verb == "of" and {"do", "does", "did"} & set(tokens[:start]) and not {"we", "you", "i", "they"} & set(tokens):
        return "have" not in tokens  # "Where did the maker of this train?"
    return verb in _AUXILIARIES and (start == 2 or verb not in ("is", "are", "was", "were")) and "have" not in tokens


def _about(question: Question, start: int, stop: int, **found: object) -> Question:
    """The question with a phrase, and the words that introduce it, replaced by "this"."""
    tokens = question.words
    while start and singular(tokens[start - 1]) in (_ID_CUES if found.get("by_id") else _ADJECTIVES | ANYTHING):
        start -= 1
    if start and tokens[start - 1] in (*_POINTERS, "the", "a", "an", "our", "my", "your"):
        start -= 1
    if start > 1 and tokens[start - 1] == "of" and tokens[start - 2] in ("kind", "type", "piece", "slice", "sort"):
        start -= 3 * (start > 2 and tokens[start - 3] in _POINTERS)
    stop += tokens[stop : stop + 1] in (("shown",), ("here",))
    return replace(question, words=(*tokens[:start], "this", *tokens[stop:]), **found)  # type: ignore[arg-type]


def _by_kind(question: Question, keys: list[str], catalogue: Catalogue) -> Question:
    """Read "this animal" as "this", and "the animal" too where nothing else is pointed at."""

    def is_noun(key: str) -> bool:
        return key in ANYTHING or key in CLASSES or is_visible(key) or any(key in _kinds(t) for t in catalogue.tables)

    tokens = list(question.words)
    openers = _POINTERS if _pointers(question.words) or "it" in question.words else {*_POINTERS, "the"}
    for start, stop, key in reversed(list(_spans(keys, is_noun))):
        opening = start - 1
        while opening > 0 and tokens[opening] in _ADJECTIVES:
            opening -= 1
        if (
            opening > 1
            and tokens[opening] == "of"
            and tokens[opening - 1] in ("kind", "type", "piece", "slice", "sort")
        ):
            opening -= 2
        if opening < 0 or tokens[opening] not in openers or _is_predicate(tokens, start, stop):
            continue
        is_header = key in catalogue.header_words and key not in ANYTHING | CLASSES
        if not is_header and (tokens[opening] != "that" or not question.has_subject):
            about = _about(question, start, stop, noun="" if key in ANYTHING else key)
            if tokens[opening] != "the" or not about.is_vague:  # in "Who is the artist?" the noun is what is asked
                return about
    return question


def _kinds(table: Table) -> frozenset[str]:
    return table.derived("kinds", lambda: frozenset(key_of(thing.kind) for thing in table.things if thing.kind))


def _unknown_id(text: str, question: Question, catalogue: Catalogue) -> Question | None:
    """The reading for a word that is shaped like the table's ids and is none of them."""
    for word in re.findall(r"[^\W_](?:[\w./-]*[^\W_])?", text):
        key, parts = key_of(word), words(word)
        starts = [at for at in range(len(question.words)) if list(question.words[at : at + len(parts)]) == parts]
        if starts and any(_shape(word) in _id_shapes(table) for table in catalogue.tables):
            cued = starts[0] > 0 and question.words[starts[0] - 1] in _ID_CUES
            if not catalogue.is_value(key) and not question.has_subject and (cued or _is_distinctive(key)):
                return _about(question, starts[0], starts[0] + len(parts), by_id=True)
    return None


def _shape(text: str) -> str:
    return re.sub(r"\d+", "0", text.casefold())


def _id_shapes(table: Table) -> frozenset[str]:
    return table.derived("id shapes", lambda: frozenset(s for t in table.things if "0" in (s := _shape(t.id))))


def _finished(question: Question, catalogue: Catalogue) -> Question:
    """With "this" for a pronoun, and with the values that it mentions."""

    def is_given(key: str) -> bool:
        known = catalogue.is_value(key) or bool(catalogue.called(key))
        return known and key not in ("yes", "no") and not set(key.split()) <= FUNCTION_WORDS | catalogue.header_words

    tokens = list(question.words)
    pronouns = [at for at, word in enumerate(tokens) if word in ("it", "that", "them", "they")]
    if pronouns and not _pointers(question.words) and not (tokens[pronouns[0]] == "that" and question.has_subject):
        tokens[pronouns[0]] = "this"
    tokens = [word for at, word in enumerate(tokens) if word != "this" or tokens[at - 1 : at] != ["this"]]
    values = tuple(key for _, _, key in _spans([singular(word) for word in tokens], is_given))
    return replace(question, words=tuple(tokens), values=values)
