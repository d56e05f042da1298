"""Derive the embedded graph's WordNet facts: derive_wordnet.py [WORDNET_DIR], by default Debian's `wordnet-base`.

The graph has one concept a word, so each word gets one sense or none: the sense that agrees with the word's everyday
facts, or else its only or dominant one. Only things are kept, never kinds of people, and nothing marked as offensive.
"""

import re
import sys
from collections import Counter, defaultdict
from dataclasses import dataclass
from pathlib import Path

from knowsight.knowledge.embedded import WORDNET, everyday_files, parse
from knowsight.knowledge.linking import STOP_WORDS
from knowsight.text import concept_key

ANIMAL, ARTIFACT, BODY, FOOD, OBJECT, PLANT, SUBSTANCE = THINGS = 5, 6, 8, 13, 17, 20, 27  # lexnames(5WN)
TOPS, ACT, PHENOMENON, TIME = 3, 4, 19, 28
KINDS = (*THINGS, TOPS, ACT, PHENOMENON, TIME)
TOO_GENERAL = {
    word.replace("_", " ")
    for word in """entity physical_entity abstraction object whole thing matter part unit artifact instrumentality
    instrumentation article act action activity event group living_thing organism substance causal_agent agent creation
    chordate placental person measure state process relation attribute phenomenon location change way area stuff
    nutriment sustenance nourishment constituent""".split()
}
UNTRUE_KINDS = {"bone", "connective tissue"}  # WordNet files teeth under these
OFFENSIVE_GLOSS = re.compile(
    r"offensive|derogat|disparag|vulgar|obscen|slur|slang|street name|pejorat|sexual|genital|erotic|prostitut|tortur"
    r"|slave|negro|primitive|savage|\brace of|hominid|execution|punish"
)
OFFENSIVE_WORD = re.compile(
    r"\b(nigg|negr|squaw|kaf+ir|coon|g[iy]ps|jew(?!el)|hottentot|eskimo|indian|oriental|chinaman|digger|redskin|dago"
    r"|bitch|bastard|ass\b|jackass|cock\b|puss|tit\b|booby|whore|fag|dyke|dike|pickanin|golliw|coolie|paddy|mammy|rape\b"
    r"|homo\b|idiot|midget|darky|sambo|blackamoor|wog\b|spade casino)",
    re.IGNORECASE,
)
RELATIONS = {"%p": "has part", "%s": "contains"}


@dataclass
class Synset:
    """One line of data.noun, as wndb(5WN) describes it."""

    file: int
    lemmas: list[str]
    pointers: dict[str, list[str]]
    gloss: str

    @property
    def offensive(self) -> bool:
        return bool(OFFENSIVE_GLOSS.search(self.gloss))


def records(path: Path) -> list[str]:
    return [line for line in path.read_text(encoding="utf-8").splitlines() if not line.startswith(" ")]


def read_synsets(folder: Path) -> dict[str, Synset]:
    synsets = {}
    for line in records(folder / "data.noun"):
        fields, gloss = line.split(" | ", 1)
        offset, file, _, count, *rest = fields.split()
        lemmas, links = rest[: 2 * int(count, 16) : 2], rest[2 * int(count, 16) + 1 :]
        pointers = defaultdict(list)
        for symbol, target, part in zip(links[::4], links[1::4], links[2::4], strict=True):
            if part == "n":
                pointers[symbol].append(target)
        synsets[offset] = Synset(int(file), [lemma.replace("_", " ") for lemma in lemmas], pointers, gloss)
    return synsets


def content(text: str) -> set[str]:
    return set(concept_key(text).split()) - STOP_WORDS


class Senses:
    """Chooses each word's one sense."""

    def __init__(self, folder: Path) -> None:
        self.synsets = read_synsets(folder)
        self.senses: dict[str, list[str]] = {}
        for line in records(folder / "index.noun"):
            lemma, _, count, *rest = line.split()
            self.senses[lemma.replace("_", " ")] = rest[-int(count) :]
        self.uses: dict[str, Counter] = defaultdict(Counter)  # in the tagged corpus; other parts of speech under 0
        for line in records(folder / "cntlist.rev"):
            key, sense, count = line.split()
            lemma, _, kind = key.partition("%")
            self.uses[lemma.replace("_", " ")][int(sense) if kind[0] == "1" else 0] += int(count)
        self.said: dict[str, set[str]] = defaultdict(set)  # the words of each everyday subject's tails
        self.kinds: dict[str, set[str]] = defaultdict(set)
        self.spelling: dict[str, str] = {}
        for file in everyday_files():
            for _, subject, relation, tails in parse(file.read_text(encoding="utf-8")):
                subject = subject.removesuffix(" (visible)")
                key = concept_key(subject)
                self.spelling[key] = subject
                for tail in tails:
                    self.spelling.setdefault(concept_key(tail), tail)
                    self.said[key] |= content(tail) - content(subject)
                    if relation in ("is a", "also called"):
                        self.kinds[key] |= {concept_key(tail), concept_key(tail).split()[-1]} - {key}
        self.chosen = {word: sense for word in self.senses if (sense := self._choose(word))}

    def ancestors(self, offset: str) -> list[str]:
        found = [offset]
        for each in found:
            found += [parent for parent in self.synsets[each].pointers["@"] if parent not in found]
        return found

    def familiar(self, word: str) -> bool:
        return concept_key(word) in self.spelling or word.lower() in self.uses

    def name(self, offset: str) -> str | None:
        """The most familiar word that stands for this synset and no other."""
        names = [lemma for lemma in self.synsets[offset].lemmas if self.chosen.get(lemma.lower()) == offset]
        names = [name for name in names if self.familiar(name) and name not in TOO_GENERAL]
        return min(names, key=lambda name: concept_key(name) not in self.spelling, default=None)

    def _choose(self, word: str) -> str | None:
        key, senses = concept_key(word), self.senses[word]
        if len(word) < 3 or OFFENSIVE_WORD.search(word) or word in STOP_WORDS or (key != word and key in self.senses):
            return None
        if key in self.said:
            scores = [self._agreement(key, offset) + (at == 0) for at, offset in enumerate(senses)]
            best = senses[scores.index(max(scores))] if max(scores) >= 4 else None
        elif any(self.synsets[offset].offensive for offset in senses):
            return None
        else:
            uses = self.uses.get(word, Counter())
            only = len(senses) == 1 and not uses[0]
            best = senses[0] if only or uses[1] >= max(2, 0.75 * uses.total()) else None
        if best is None or (synset := self.synsets[best]).offensive or synset.file not in KINDS:
            return None
        spelt = self.spelling.get(key, word)
        same_case = any(lemma.lower() == word and lemma.islower() >= spelt.islower() for lemma in synset.lemmas)
        brand = not spelt.islower() and word in synset.lemmas and synset.file != ANIMAL
        return best if (same_case or key in self.said) and not brand and not synset.pointers["@i"] else None

    def _agreement(self, key: str, offset: str) -> int:
        """Three points for each everyday kind among the sense's ancestors, and one for each word of its gloss."""
        lemmas = {concept_key(lemma) for each in self.ancestors(offset) for lemma in self.synsets[each].lemmas}
        gloss = content(self.synsets[offset].gloss.partition('"')[0])
        return 3 * len(self.kinds[key] & (lemmas - TOO_GENERAL)) + len(self.said[key] & gloss)


def facts_of(word: str, senses: Senses) -> dict[str, list[str]]:
    offset, key = senses.chosen[word], concept_key(word)
    synset = senses.synsets[offset]
    kinds = [name for each in senses.ancestors(offset)[1:4] if (name := senses.name(each))][:2]
    if key not in senses.said:
        parents = (senses.name(parent) for parent in synset.pointers["@"])
        variety = synset.lemmas[0].lower() == word and any(p and concept_key(p) in senses.said for p in parents)
        if synset.file not in THINGS or not (senses.familiar(word) or (variety and synset.file in (ANIMAL, FOOD))):
            return {}
    facts = {"is a": [kind for kind in kinds if kind not in UNTRUE_KINDS]}
    for symbol, relation in RELATIONS.items() if synset.file in THINGS else ():
        facts[relation] = [name for part in synset.pointers[symbol] if (name := senses.name(part))]
    if "contains" in facts:  # WordNet also files a thing's products here, as wine under grape
        products = synset.file in (ANIMAL, PLANT) or senses.kinds[key] & {"fruit", "vegetable"} or "edible" in word
        facts["contains"] = [] if products else [name for name in facts["contains"] if name != "woof"]
    facts = {relation: [tail for tail in tails if concept_key(tail) != key] for relation, tails in facts.items()}
    return {relation: tails for relation, tails in facts.items() if tails}


def main(folder: Path) -> None:
    senses = Senses(folder)
    lines = []
    for word, offset in senses.chosen.items():
        if word not in TOO_GENERAL and (facts := facts_of(word, senses)):
            lines.append(next(lemma for lemma in senses.synsets[offset].lemmas if lemma.lower() == word))
            lines += [f"  {relation}: {'; '.join(tails)}" for relation, tails in facts.items()]
    WORDNET.write_text("\n".join(lines) + "\n", encoding="utf-8")
    header = (line for line in (folder / "data.noun").read_text(encoding="utf-8").splitlines() if line[0] == " ")
    licence = "".join(re.sub(r"^ +\d+ ?", "", line).rstrip() + "\n" for line in header)
    WORDNET.with_name("LICENSE").write_text(licence, encoding="utf-8")


if __name__ == "__main__":
    main(Path(sys.argv[1] if len(sys.argv) > 1 else "/usr/share/wordnet"))
