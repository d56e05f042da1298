"""Invented catalogues of many domains, with questions whose right route is known. All wordings are model-written."""

import csv
import io
import random
from dataclasses import dataclass, field

from knowsight.answer import Fact
from knowsight.tables.catalogue import Catalogue, Route
from knowsight.tables.headers import label_of
from knowsight.tables.reading import Upload, read
from knowsight.tables.senses import Sense
from knowsight.tables.table import Table

THINGS = {
    "shop": "kettle,umbrella,backpack,lamp,teapot,scarf,candle,drill,tent,mug,skateboard,toaster",
    "food": "lasagne,waffle,salad,soup,bagel,mango,burrito,pancake,sushi,pie,lemonade,omelette",
    "museum": "vase,helmet,tapestry,sword,mask,clock,coin,chair,violin,globe,statue,map",
    "zoo": "otter,penguin,lemur,camel,flamingo,tiger,tortoise,meerkat,parrot,wolf,panda,rhinoceros",
    "farm": "goat,tractor,pig,rooster,plough,donkey,beehive,sunflower,pumpkin,turkey",
    "nature": "heron,oak,fern,badger,dragonfly,toad,owl,thistle,salmon,mushroom",
    "assets": "printer,projector,desk,forklift,server,ladder,generator,monitor,router,whiteboard",
    "fleet": "van,taxi,ambulance,ferry,tram,scooter,helicopter,trailer,minibus,crane",
    "library": "atlas,novel,dictionary,cookbook,magazine,comic,diary,album",
    "lab": "microscope,centrifuge,beaker,scale,pipette,freezer,telescope,burner",
    "party": "Norbeck,Tavira Ltd,Olsen Group,Mirelle,Kodan Works,Halberg,Pellam,Ostrava Trading",
}
_POOLS = {
    "first": "Ana Tom Priya Jonas Mei Omar Lucia Ivan Grace Kofi Sara Diego Noor Elin Ravi Hana".split(),
    "last": "Duarte Lind Okafor Rossi Tanaka Meyer Novak Haddad Byrne Costa Singh Moreau".split(),
    "firm": "Ltd,& Co,Trading,Foods,Works,Supply,GmbH,Group,Farms,Brothers,,,".split(","),
    "@city": "Lyon Osaka Leeds Porto Denver Nairobi Turin Ghent Cork Tampere Quito Perth Dresden Austin".split(),
    "@country": "Italy Kenya Peru Japan France Canada India Norway Brazil Vietnam Spain Egypt".split(),
    "@spot": "Store 2,Back room,B-14,North Wing,Basement,Attic,Zone C,Bay 7,Front window,Annex".split(","),
    "@word": "lantern,kestrel,Blue Heron,saddle,Model Nine,anvil,Old Mill".split(","),
}
_SYLLABLES = "bel cor dan fen gar hol kes lum mar nor pel quin ros tal ver wick zan ora ity ton".split()
_PLAIN = """What is the {h} of this|What is its {h}|What {h} is this|Which {h} does this have|{h}|{h} of this
What is this one's {h}|Give me the {h} for this|What is the {h}|What {h} is listed for this|Look up the {h} of this
What do we have down as the {h} for this|Which {h} is recorded for this|Show the {h}|What's the {h} on this"""
_BY_TYPE = {
    "person": "Who is the {h} of this|Who is its {h}|Who is the {h} for this|Name the {h} of this",
    "org": "Who is the {h} of this|Who is its {h}|Which company is the {h} for this",
    "place": "Which {h} is this in|In which {h} is this|Where is the {h} of this|What {h} would I find this in",
    "date": "When is the {h} of this|When was its {h}",
    "count": "How many {h} does this have|How much {h} is there of this",
}
_VERBAL = "What is this {h}|Who is this {h}|Where is this {h}|When was this {h}"
_VERBS = """pollinate,pollinates,pollinated tow,tows,towed guard,guards,guarded follow,follows,followed
chase,chases,chased cool,cools,cooled protect,protects,protected monitor,monitors,monitored attract,attracts,attracted
inspire,inspires,inspired charge,charges,charged lift,lifts,lifted advertise,advertises,advertised visit,visits,visited
control,controls,controlled mention,mentions,mentioned avoid,avoids,avoided eat,eats,eaten teach,teaches,taught
review,reviews,reviewed export,exports,exported pack,packs,packed polish,polishes,polished book,books,booked"""
_SHIPPED_FROM = """Which city does this come from|Which town is this shipped from|From which city do we get this
What city is this sent from|Which city is this supplied from"""
_AT_PLACES = ("floor", "site", "responsible", "opening", "temperature", "phone")
_ASIDES = ("A visitor is asking, {}", "{} in our shop", "{} here", "For my report, {}", "{} in the collection")
_COMPARISONS = ("more than", "less than", "over", "under", "at least")
MISSING, GENERAL = "missing", "general"


@dataclass
class Field:
    """A generated column or relation."""

    sense: Sense
    header: str
    values: list[str]
    backward: bool = False
    then: list["Field"] = field(default_factory=list)


@dataclass(eq=False)
class Case:
    question: str
    kind: str
    right: list[tuple[tuple[str, bool], ...] | str]
    """The routes that answer it, as labels with directions, or else the outcomes that are right."""
    sense: Sense | None = None
    wording: str = ""


def spelling(route: Route) -> tuple[tuple[str, bool], ...]:
    return tuple((step.label, step.backward) for step in route)


def choices(text: str) -> list[str]:
    return text.replace("\n", "|").split("|")


class World:
    """One catalogue: a table, with some columns as triples and some values described further."""

    def __init__(self, known: list[Sense], rng: random.Random, favoured: tuple[Sense, ...] = ()) -> None:
        self.rng, self.known = rng, {sense.name: sense for sense in known}
        self.domain = rng.choice(list(THINGS))
        self.names = rng.sample(THINGS[self.domain].split(","), 6)
        self._labels = {"name"}
        usable = [sense for sense in known if sense["h"] and sense.name != "name"]
        fitting = [sense for sense in usable if {self.domain, "all"} & set(sense.domains)]
        picked = [*favoured, *rng.sample(fitting, rng.choice([1, 2, 3, 4, 5, 6, 8, 10, 14])), rng.choice(usable)]
        self.fields = [f for sense in {s.name: s for s in picked}.values() if (f := self._field(sense))]
        for link in self._links():
            further = [s for s in known if s.name in _AT_PLACES or "party" in s.domains]
            further = [
                s for s in further if (s.name in _AT_PLACES if link.sense.type == "place" else "party" in s.domains)
            ]
            chosen = rng.sample(further, rng.choice([1, 1, 2, 3])) + [s for s in further if s.name == "based"]
            link.then = [
                f for s in {s.name: s for s in chosen[: rng.randint(1, 4)][::-1]}.values() if (f := self._field(s))
            ]
        self.verb = rng.choice(_VERBS.split()).split(",") if rng.random() < 0.25 else None
        self.passive = rng.random() < 0.3
        self.verb_directions = rng.choice([[False], [True], [False, True]])
        self.catalogue = Catalogue(self._tables())

    def _links(self) -> list[Field]:
        links = [f for f in self.fields if f.sense["b"] and not f.backward and not f.values[0].isdecimal()]
        return [link for link in links if self.rng.random() < 0.6][:2]

    def _field(self, sense: Sense) -> Field | None:
        backward = bool(sense["r"]) and self.rng.random() < 0.25
        headers = sense["r" if backward else "h"]
        header = self.rng.choice([headers[0], *headers])
        if label_of(header) in self._labels:
            return None
        self._labels.add(label_of(header))
        style = self.rng.random()
        return Field(sense, header, [self.value(sense, style) for _ in self.names], backward)

    def value(self, sense: Sense, style: float) -> str:
        rng, kind = self.rng, sense["v"][0]
        invented = "".join(rng.sample(_SYLLABLES, 2)).title()
        if kind in ("@person", "@org") and style > 0.85:
            kind = "@org" if kind == "@person" else "@person"
        if kind in _POOLS or kind[0] != "@":
            return (
                invented
                if style < 0.15 and sense.type in ("place", "word")
                else rng.choice(_POOLS.get(kind, sense["v"]))
            )
        return {
            "@person": rng.choice(_POOLS["first"]) + f" {rng.choice(_POOLS['last'])}" * (style > 0.35),
            "@org": f"{invented} {rng.choice(_POOLS['firm'])}".strip(),
            "@code": ("{:05}", "K-{}", "INV{}", "{}-B")[int(style * 4)].format(rng.randint(100, 9999)),
            "@money": ("{:.2f}", "${:.2f}", "€{:.0f}", "{:.0f}", "{:.0f} euros")[int(style * 5)].format(
                rng.uniform(1, 400)
            ),
            "@count": str(rng.randint(0, 150)),
            "@year": str(rng.randint(1750, 2024)),
            "@date": ("{0}", "{0}-0{1}-1{1}", "1{1}/0{1}/{0}")[int(style * 3)].format(
                rng.randint(1990, 2026), rng.randint(1, 9)
            ),
            "@truth": rng.choice([("yes", "no"), ("Y", "N"), ("TRUE", "FALSE")][int(style * 3)]),
        }[kind]

    def _tables(self) -> list[Table]:
        as_rows = self.rng.random() < 0.8
        columns = [f for f in self.fields if not f.backward and as_rows and self.rng.random() < 0.9]
        facts = []
        for f in self.fields:
            for name, value in zip(self.names, f.values, strict=True):
                if f not in columns:
                    facts.append((value, f.header, name) if f.backward else (name, f.header, value))
            for then in f.then:
                for value, end in dict(zip(f.values, then.values, strict=True)).items():
                    facts.append((end, then.header, value) if then.backward else (value, then.header, end))
        for backward in self.verb_directions if self.verb else ():
            for name in self.names[:3]:
                other = self.value(self.known["supplier"], self.rng.random())
                facts.append((other, self._relation, name) if backward else (name, self._relation, other))
        tables = [Table.of_triples("more.csv", [(Fact(*fact), 1.0) for fact in facts])]
        if as_rows:
            text = io.StringIO()
            header = ["name", *(f.header for f in columns)]
            csv.writer(text).writerows([header, *zip(self.names, *(f.values for f in columns), strict=True)])
            tables += read(Upload("things.csv", text.getvalue().encode())).tables()
        return tables

    @property
    def _relation(self) -> str:
        assert self.verb
        return f"{self.verb[2]} by" if self.passive else self.verb[1]

    def senses(self) -> list[Sense]:
        return [f.sense for first in self.fields for f in (first, *first.then)]

    def case(self, target: Field | None = None) -> Case | None:
        """A question about this catalogue, of a random kind."""
        rng = self.rng
        links = [f for f in self.fields if f.then]
        target = target or rng.choice(self.fields + links)
        kinds = {"reworded": 8, "direct": 2.5, "yes-no": 2, "by value": 1, "missing": 1.8, "name": 0.2}
        kinds |= {"two-hop": 4 * bool(links), "verb": 4 * bool(self.verb)}
        kind = rng.choices(list(kinds), list(kinds.values()))[0]
        if kind == "two-hop":
            case = self._two_hop(rng.choice(links))
        elif kind == "verb":
            case = self._verb()
        elif kind == "missing":
            case = self._missing()
        elif kind == "name":
            wording = rng.choice(self.known["name"]["q"])
            case = Case(wording, "direct", [(("name", False),), GENERAL], self.known["name"], wording)
        else:
            case = self._one_hop(target, kind)
        if case:
            case.question = self._dressed(case.question)
        return case

    def _one_hop(self, target: Field, kind: str) -> Case | None:
        rng, sense = self.rng, target.sense
        right = [((label_of(target.header), target.backward),)]
        if kind == "direct":
            return None if target.backward else Case(self._direct(target), kind, [*right], sense)
        if kind == "reworded":
            family = [f for f in self.fields if sense.parent and sense.parent in (f.sense.parent, f.sense.name)]
            inherited = self.known[sense.parent]["q"] if len(family) == 1 and sense.parent in self.known else []
            wording = rng.choice(sense["q"] * 2 + inherited)
            right += [((label_of(f.header), f.backward),) for f in self.fields if wording in f.sense["q"]]
            return Case(wording, "reverse" if target.backward else kind, [*right], sense, wording)
        if sense.type in ("truth", "text") or (target.backward and not sense["y"]):
            return None
        wording = rng.choice(sense["y"] * 2 + ["Is the {h} of this {}", "Is its {h} {}"] * (not target.backward))
        value = rng.choice(target.values)
        if kind == "yes-no":
            value = rng.choice([value, self.value(sense, rng.random())])
            if sense.type in ("money", "count", "measure") and rng.random() < 0.4:
                value = f"{rng.choice(_COMPARISONS)} {value}"
            if wording in ("Is this {}", "Is this a {}") and value not in target.values:
                return None
            return Case(wording.format(value, h=target.header), kind, [*right], sense, wording)
        thing = rng.choice(["Which item", "What", "Which of these", "Which product"])
        question = wording.format(value, h=target.header)
        if rng.random() < 0.25 and not target.backward:
            question = rng.choice(["What else has the same {} as this", "Which other item shares its {}"]).format(
                target.header
            )
        elif "{h}" in wording:
            question = f"{thing} has the {target.header} {value}"
        elif question.split()[1] == "this":
            question = f"{thing} {question.replace(' this', '', 1).lower()}"
        else:
            question = f"{thing} {question.replace(' this', '').lower()}"
        return Case(question, kind, [*right], sense, wording)

    def _direct(self, target: Field) -> str:
        header, kind = target.header, target.sense.type
        if kind == "truth":
            return f"Is this {header}"
        if header.split()[-1] in ("by", "in", "from", "to", "of", "at", "for", "with", "on") or header.endswith("ed"):
            opening = {"person": 1, "org": 1, "place": 2, "date": 3}.get(kind, 0)
            return choices(_VERBAL)[self.rng.choice([0, opening, opening])].format(h=header)
        return self.rng.choice(choices(_PLAIN) + choices(_BY_TYPE.get(kind, _PLAIN)) * 2).format(h=header)

    def _two_hop(self, link: Field) -> Case | None:
        rng, then = self.rng, self.rng.choice(link.then)
        right = [((label_of(link.header), False), (label_of(then.header), then.backward))]
        places = {"origin", "site", "source", "based", "findspot"} & {f.sense.name for f in self.fields}
        if then.sense.name == "based" and link.sense.parent == "source" and not places and rng.random() < 0.15:
            return Case(rng.choice(choices(_SHIPPED_FROM)), "two-hop", [*right], then.sense)
        wording = rng.choice(then.sense["q"])
        right += [(right[0][0], (label_of(f.header), f.backward)) for f in link.then if wording in f.sense["q"]]
        question = wording if then.backward or rng.random() < 0.7 else self._direct(then)
        if then.sense["y"] and rng.random() < 0.1:
            wording = rng.choice(then.sense["y"])
            question = wording.format(rng.choice(then.values))
        nouns = [f"the {link.header} of this", f"its {link.header}", f"this one's {link.header}", f"the {link.header}"]
        bridge = rng.choice(link.sense["b"] + nouns * (" " not in link.header))
        if " this" not in question:
            return None
        return Case(question.replace(" this", f" {bridge}", 1), "two-hop", [*right], then.sense, wording)

    def _verb(self) -> Case:
        assert self.verb
        base, third, done = self.verb
        acts = self.rng.random() < 0.5
        as_subject = [f"What does this {base}", f"Who does this {base}", f"What is {done} by this"]
        as_object = [f"Who {third} this", f"What {third} this", f"Which company {third} this", f"Who is this {done} by"]
        backward = acts == self.passive
        right = [((label_of(self._relation), backward),)] if backward in self.verb_directions else [MISSING, GENERAL]
        return Case(self.rng.choice(as_subject if acts else as_object), "reverse", [*right])

    def _missing(self) -> Case | None:
        sense = self.rng.choice([s for s in self.known.values() if "party" not in s.domains and s.name != "name"])
        present = {name for s in self.senses() for name in (s.name, s.parent)} - {""}
        if {sense.name, sense.parent} & present or not sense["h"]:
            return None
        wording = self.rng.choice(sense["q"])
        question = wording if self.rng.random() < 0.7 else self._direct(Field(sense, self.rng.choice(sense["h"]), []))
        return Case(question, "missing", [GENERAL] if sense.everyday else [MISSING], sense, wording)

    def _dressed(self, question: str) -> str:
        rng = self.rng
        noun = rng.choice(["item", "one", "product", "object", "animal", "vehicle", "food", self.names[0], "gizmo"])
        subject = rng.choice(
            ["this"] * 5 + ["it", "it", "that", f"this {noun}", f"this {noun}", f"the {noun} in the photo"]
        )
        question = f"{question} ".replace(" this ", f" {subject} ", 1).strip()
        return (rng.choice(_ASIDES).format(question) if rng.random() < 0.1 else question) + "?"
