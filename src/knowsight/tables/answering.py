"""Answer a question from the user's facts: choose a route, recognise the thing, follow the one from the other."""

from dataclasses import dataclass, replace

from knowsight.answer import Answer, Fact, Seen
from knowsight.errors import KnowsightError
from knowsight.perception.scene import Scene
from knowsight.tables.appearance import fits
from knowsight.tables.catalogue import Catalogue, Route, Step, SwitchedOff, Trail
from knowsight.tables.everyday import is_everyday, is_visible
from knowsight.tables.evidence import holds
from knowsight.tables.matcher import Match, matcher
from knowsight.tables.outcome import Finding, decide, declined, seen_of
from knowsight.tables.question import Question, readings
from knowsight.tables.recognition import Chances, Recogniser
from knowsight.tables.table import Thing, key_of
from knowsight.tables.values import is_placeholder
from knowsight.tables.verdicts import verdict
from knowsight.text import singular

_GENERAL = (0.5, 3.0, 6.0)
"""Factors on the odds that a question is a general one, by how many of its words the best route leaves unexplained."""
_GENERAL_IF_PINNED = 0.2
_MISSING = (2.0, 3.5)
"""How much likelier than a missing column the best route must be, without and with unexplained words."""
_DOUBT = 0.3
"""Where no row fits the photo, a question that is this likely to be a general one is left to the trained model."""
_FIRST_ROWS = 2000
_ID_WORDS = {"id", "code", "number", "reference", "sku"}
_LISTS = {"has", "have", "contain", "include", "ingredient", "part", "eat", "use", "used", "tag", "like", "made", "is"}
"""The first words of relations that usually have several values."""


@dataclass(frozen=True)
class Asking:
    """One question being answered."""

    text: str
    scene: Scene
    catalogue: Catalogue
    recogniser: Recogniser
    off: SwitchedOff
    facts_only: bool

    def answer(self, about: str | None) -> Answer | None:
        pinned = self._pinned(about) if about is not None else ()
        questions = readings(self.text, self.catalogue)
        if pinned:
            questions = [replace(question, named=pinned, by_id=True) for question in questions[::-1]]
        matches = [matcher().match(question, self._routes(question.named)) for question in questions]
        match = max(matches, key=_merit)
        question = match.question
        # Of the very object in the collection, even "Where is this?" asks for its record.
        is_pinned = question.by_id or self.facts_only
        doubtful = match.general < 0.99 and (question.is_vague or match.general > 0.1)
        if is_pinned or (doubtful and self.recogniser.knows_object(self.scene)):
            match = match.given(general=_GENERAL_IF_PINNED)
        elif question.is_vague or self._is_elsewhere(question):
            return None
        else:
            strange = 0 if question.is_ours else min(max(match.unexplained - match.is_literal, 0), 2)
            match = match.given(general=_GENERAL[strange])
        if lookup := self._lookup(match):
            return self._by_value(*lookup)
        if match.general >= 0.5 or match.trust <= _MISSING[bool(match.unexplained)] * match.missing:
            return self._without_route(match)
        route, _ = match.routes[0]
        if question.asks_for_things and not question.named and not _identifies(route):
            return declined("not_recorded") if self.catalogue.is_column(route[0]) else self._leave()
        return self._by_thing(match)

    def _is_elsewhere(self, question: Question) -> bool:
        """Whether it asks where a place is, as "Where is this street located?" does, and no row is that place."""
        place, said = question.place, set(question.words)
        if not place or "where" not in said or question.is_ours or self.catalogue.header_words & {place, "taken"}:
            return False
        is_listed = any(fits(thing, place) for thing in self.catalogue.pictured[:_FIRST_ROWS])
        return not is_listed and not self.recogniser.knows_object(self.scene)

    def _pinned(self, about: str) -> tuple[Thing, ...]:
        things = self.catalogue.called(key_of(str(about)))
        if not things:
            raise KnowsightError(f'no row of the facts has the id or the name "{about}"')
        exact = [thing for thing in things if thing.id == about]
        alike = [thing for thing in things if key_of(thing.id) == key_of(str(about))]
        return self.catalogue.distinct(exact or alike or things)

    def _routes(self, things: tuple[Thing, ...]) -> list[Route]:
        catalogue = self.catalogue
        return catalogue.routes(catalogue.first_steps(things)) if things else catalogue.pictured_routes

    def _lookup(self, match: Match) -> tuple[Match, str] | None:
        """The routes to a value that the question gives, where it asks for the things that have that value."""
        question = match.question
        if question.is_yes_no or question.named or "or" in question.words or not match.routes:
            return None
        best = match.routes[0][0]
        for key in question.values:
            routes = [(route, chance) for route, chance in match.routes if holds(route[-1], key)]
            # Nobody asks for a value that they have just given, unless it describes the subject: "this red mug".
            describes = f"this {key}" in question.text
            wants_things = not describes and (question.asks_for_things or _identifies(best) or holds(best[-1], key))
            is_private = not is_everyday(key) and any(map(str.isalpha, key))
            if routes and wants_things and (match.routed > 0.5 or is_private):
                share = routes[0][1] / (sum(chance for _, chance in routes) + 1e-12)
                trust = share * max(match.routed, 0.8 * is_private)
                return replace(match, routes=[(routes[0][0], trust)]), key
        return None

    def _without_route(self, match: Match) -> Answer | None:
        """Decline a question for a record that the table does not keep, and leave any other to the trained model."""
        question = match.question
        is_record = match.record_odds > 1 and question.names_a_property
        if not self.catalogue.has_columns or (match.general >= 0.5 and not is_record):
            return self._leave()
        chances = self.recogniser.subject(question, self.scene)
        unrelated = sum(chances.values()) < 0.5 and (not _is_clear(match) or match.routed < 0.1) and not question.by_id
        return self._leave() if unrelated else self._unanswered(chances)

    def _leave(self) -> Answer | None:
        """The question is the trained model's."""
        return declined("not_recorded") if self.facts_only else None

    def _unanswered(self, chances: Chances) -> Answer:
        known = sum(chances.values()) >= 0.5
        return declined("not_recorded", seen_of(chances)) if known else declined("unknown_thing")

    def _by_thing(self, match: Match) -> Answer | None:
        question, route = match.question, match.routes[0][0]
        is_column = self.catalogue.is_column(route[0])
        chances = self.recogniser.subject(question, self.scene)
        if not is_column and not question.named and not self._leads_anywhere(chances, route):
            # Of the things in the photo, the question picks the one that the relation is recorded for.
            having = [thing for thing in self.catalogue.pictured if self.catalogue.walk(thing, route[:1], self.off)]
            among = self.recogniser.subject(question, self.scene, having)
            chances = among if sum(among.values()) >= 0.9 else chances
        if sum(chances.values()) < 0.5:
            is_clear = _is_clear(match) or (match.is_literal and not match.unexplained)
            about_table = is_clear and ((is_column and not _identifies(route)) or self._is_private(match))
            return declined("unknown_thing") if about_table or question.by_id or self.facts_only else None
        likeliest = max(chances, key=chances.__getitem__)
        own = self._routes((likeliest,))
        if route not in own:
            # Another sheet, or another triple, may have its own word for what is asked.
            other_sheet = self.catalogue.home(likeliest) and self.catalogue.table_of[route[0].columns[0]].has_rows
            again = matcher().match(question, own if other_sheet or not is_column else [])
            if again.routed < 0.5:
                return self._unanswered(chances) if is_column or self._is_private(match) else self._leave()
            match, route = again, again.routes[0][0]
        if _identifies(route) and is_visible(key_of(likeliest.name)) and match.routed < 0.9 and not self.facts_only:
            return None
        answer = self._follow(match, chances)
        is_stray = not self.catalogue.is_column(route[0]) and not self._is_private(match)
        return self._leave() if answer.status == "not_recorded" and is_stray else answer

    def _is_private(self, match: Match) -> bool:
        """Whether a question for a stray relation is still one that only records could answer."""
        return self.catalogue.has_columns and match.record_odds > -0.5

    def _leads_anywhere(self, chances: Chances, route: Route) -> bool:
        return sum(chance for thing, chance in chances.items() if self.catalogue.walk(thing, route, self.off)) >= 0.5

    def _follow(self, match: Match, chances: Chances) -> Answer:
        question, (route, _) = match.question, match.routes[0]
        explained = {word for step in route for word in match.explained[step]}
        findings: list[Finding] = []
        blank, many = 0.0, False
        for thing, chance in chances.items():
            trails = self.catalogue.walk(thing, route, self.off) if chance > 1e-4 else []
            if question.asks_for_peers:
                trails = [peer for trail in trails for peer in self._peers(thing, trail, route)]
            together = len(trails) > 1 and (question.asks_for_peers or self._is_list(route, trails))
            trails = [self._named(trail, question) for trail in trails]
            found = [(trail, trail.value) for trail in trails]
            if question.is_yes_no:
                known = [trail for trail in trails if not is_placeholder(trail.value) or key_of(trail.value) == "none"]
                found = [(t, verdict(self.text, question, explained, t.column, t.value)) for t in known]
                found = [pair for pair in found if together and pair[1] == "yes"] or found
            if _counts(question) and together and not trails[0].value[0].isdigit():
                found, together = [(trail, str(len(trails))) for trail in trails], False
            together = together and len({answer for _, answer in found}) > 1
            weights = [trail.weight for trail, _ in found]
            whole = max(weights) if together else sum(weights)
            findings += [Finding(answer, chance * trail.weight / whole, trail) for trail, answer in found]
            blank += chance * (not found)
            many |= together and chance >= 0.5
        return decide(findings, blank, match.trust, () if question.named else seen_of(chances), many)

    def _by_value(self, match: Match, key: str) -> Answer | None:
        """As for "Which item is on shelf B2?". Where the photo shows one of the things, that one is meant."""
        route = match.routes[0][0]
        trails = self.catalogue.having(key, route, self.off)
        if not trails:
            return declined("not_recorded") if self.catalogue.is_column(route[0]) else self._leave()
        if _counts(match.question):
            counted = [Finding(str(len(trails)), 1 / len(trails), trail) for trail in trails]
            return decide(counted, 0, match.trust, (), many=False)
        things = {trail: trail.holder if not route[0].backward else None for trail in trails}
        among = [t for trail, holder in things.items() for t in ([holder] if holder else self.catalogue.linked(trail))]
        looks = match.question.looks_at_photo
        chances = self.recogniser.subject(match.question, self.scene, among) if looks or len(trails) > 1 else {}
        seen: tuple[Seen, ...] = ()
        if sum(chances.values()) >= 0.5:
            seen, shown = seen_of(chances), max(chances, key=chances.__getitem__)
            trails.sort(key=lambda trail: things[trail] is not shown and key_of(trail.value) not in shown.keys)
            trails = trails[:1] if looks else trails
        elif looks:
            return declined("unknown_thing")
        sure = max(chances.values()) if looks else 1
        return decide([Finding(trail.value, sure, trail) for trail in trails], 0, match.trust, seen, many=True)

    def _peers(self, thing: Thing, trail: Trail, route: Route) -> list[Trail]:
        """The other things that lead to the same value."""
        own = self.catalogue.records(thing)
        keys = map(key_of, trail.column.parts(trail.value))
        others = [other for key in keys for other in self.catalogue.having(key, route, self.off)]
        others = [other for other in others if other.holder not in own and other.facts[-1] != trail.facts[0]]
        return [other._replace(facts=trail.facts + other.facts) for other in others]

    def _named(self, trail: Trail, question: Question) -> Trail:
        """A cell that holds another sheet's id leads on to that row's name, unless the id is what is asked for."""
        things = self.catalogue.called(key_of(trail.value), trail.column) if trail.column.role == "property" else []
        if len(things) != 1 or _ID_WORDS & set(question.words) or trail.value != trail.facts[-1].tail:
            return trail
        thing, table = things[0], self.catalogue.home(things[0])
        names = table.column("name") if table else None
        is_id = key_of(thing.id) == key_of(trail.value)
        if not (is_id and names and thing in names.cells and self.off.remains(thing, names, thing.name)):
            return trail
        fact = Fact(thing.id, names.header, thing.name, thing.source)
        return trail._replace(value=thing.name, facts=(*trail.facts, fact))

    def _is_list(self, route: Route, trails: list[Trail]) -> bool:
        """Whether several values of one thing add to each other. Otherwise they conflict."""
        if route[0].backward or route[-1].backward:
            return True
        if len({trail.column for trail in trails}) > 1:
            return False
        if len({trail.facts[0] for trail in trails}) == 1 and len({trail.holder for trail in trails}) > 1:
            return len(route) > 1 and _has_parts(route[0], trails[0].facts[0].tail)
        column = trails[0].column
        several = sum(len(cells) > 1 for cells in column.cells.values())
        return several >= max(2, 0.4 * len(column.cells)) or singular(column.label.split()[0]) in _LISTS


def _merit(match: Match) -> float:
    """Prefer a reading with a named subject, unless the name is a value to look things up by."""
    is_value = bool(match.routes) and match.routes[0][0][0].backward and match.question.looks_at_photo
    return match.routed + (-0.5 if is_value else 0.1) * bool(match.question.named)


def _is_clear(match: Match) -> bool:
    """Whether it is surely about the table although no row fits the photo. One that points at nothing must be surer."""
    return match.question.is_ours or match.doubt < _DOUBT * (1 if match.question.has_subject else 0.1)


def _has_parts(step: Step, value: str) -> bool:
    return any(len(column.parts(value)) > 1 for column in step.columns)


def _identifies(route: Route) -> bool:
    """Whether a route only asks what the thing is, which the trained model can say of any photo."""
    return len(route) == 1 and all(column.role in ("name", "kind", "description") for column in route[0].columns)


def _counts(question: Question) -> bool:
    return question.words[:2] == ("how", "many")
