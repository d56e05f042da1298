"""When two spellings name the same concept, or give the same answer."""

import hashlib
import re
import threading
import unicodedata
from functools import lru_cache

import Stemmer

_WORD = re.compile(r"[^\W_]+(?:[.,]\d+)*[+#]*")
_POSSESSIVE = re.compile(r"['’](s\b)?")
_ACCENTS = re.compile("[\u0300-\u036f]")
_ARTICLES = frozenset({"a", "an", "the"})
_NUMBERS = {
    word: str(n)
    for n, word in enumerate(["zero", "one", "two", "three", "four", "five", "six", "seven", "eight", "nine", "ten"])
}
_IRREGULAR = dict(
    pair.split(":")
    for pair in """men:man women:woman children:child people:person feet:foot teeth:tooth geese:goose mice:mouse
    oxen:ox leaves:leaf knives:knife wolves:wolf calves:calf shelves:shelf loaves:loaf scarves:scarf hooves:hoof
    halves:half wives:wife buses:bus busses:bus gases:gas lenses:lens cacti:cactus fungi:fungus tomatoes:tomato
    potatoes:potato mangoes:mango heroes:hero volcanoes:volcano mosquitoes:mosquito buffaloes:buffalo skis:ski
    taxis:taxi kiwis:kiwi menus:menu bikinis:bikini cookies:cookie movies:movie brownies:brownie veggies:veggie
    smoothies:smoothie hoodies:hoodie beanies:beanie selfies:selfie calories:calorie collies:collie goalies:goalie
    neckties:necktie prairies:prairie zombies:zombie chilies:chili mustaches:mustache headaches:headache""".split()
)
# Words whose final s is no plural, or whose singular is another thing.
_INVARIANT = frozenset(
    """glasses shorts news series species lens canvas christmas texas kansas vegas dallas adidas mercedes windows
    does always sometimes perhaps this mars wales""".split()
)
_stemmers = threading.local()


def words(text: str) -> list[str]:
    """The lower-case words of a text, without accents, possessives or punctuation."""
    text = text.casefold()
    if not text.isascii():
        text = _ACCENTS.sub("", unicodedata.normalize("NFKD", text))
    return _WORD.findall(_POSSESSIVE.sub("", text))


def singular(word: str) -> str:
    """The singular of a lower-case English noun. Other words mostly pass unchanged."""
    if word in _IRREGULAR:
        return _IRREGULAR[word]
    if len(word) < 4 or word[-1] != "s" or word.endswith(("ss", "us", "is")) or word in _INVARIANT:
        return word
    if word.endswith("ies") and len(word) > 4:
        return word[:-3] + "y"
    return word[:-2] if word.endswith(("sses", "shes", "ches", "xes", "zzes")) else word[:-1]


def concept_key(text: str) -> str:
    """The spelling under which a concept is looked up. Stored graphs depend on it: it is part of their format."""
    parts = words(text)
    if len(parts) > 1 and parts[0] in _ARTICLES:
        del parts[0]
    return " ".join(map(singular, parts)) or text.strip()


def key_id(key: str) -> int:
    """The 63-bit id of a concept key, the same in every graph."""
    return int.from_bytes(hashlib.blake2b(key.encode(errors="replace"), digest_size=8).digest(), "big") >> 1


def concept_id(text: str) -> int:
    """The id of the concept that `text` names."""
    return key_id(concept_key(text))


@lru_cache(maxsize=1 << 17)
def answer_key(text: str) -> str:
    """Equal for answers that differ only in case, articles, number words or inflection ("skiing", "to ski")."""
    if not hasattr(_stemmers, "english"):
        _stemmers.english = Stemmer.Stemmer("english")
    parts = [_NUMBERS.get(word) or singular(word) for word in words(text) if word not in _ARTICLES]
    if len(parts) > 1 and parts[0] == "to":
        del parts[0]
    return " ".join(_stemmers.english.stemWords(parts)) or text.strip().casefold()
