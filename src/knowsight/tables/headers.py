"""What a header means: its plain words, and the part that its column plays."""

import re
from collections.abc import Sequence
from functools import lru_cache

from knowsight.text import words

_SHORT = dict(
    pair.strip().split(":")
    for pair in """no:number, nr:number, num:number, qty:quantity, desc:description, descr:description, loc:location,
    descrip:description, mfr:manufacturer, mfg:manufacturer, manuf:manufacturer, amt:amount, dept:department,
    dob:date of birth, wt:weight, wgt:weight, ht:height, len:length, dims:dimensions, dim:dimensions, yr:year, dt:date,
    acq:acquisition, acc:accession, obj:object, prod:product, cond:condition, addr:address, tel:telephone, img:image,
    pic:picture, ref:reference, inv:inventory, exp:expiry, mat:material, matl:material, cat:catalogue, val:value,
    supp:supplier, sup:supplier, vend:vendor, hq:headquarters, coo:country of origin, sci:scientific, avg:average,
    max:maximum, min:minimum, temp:temperature, reg:registration, maint:maintenance, insp:inspection, svc:service,
    bldg:building, rm:room, clr:colour, ctry:country, pub:publication, rrp:retail price, msrp:retail price,
    accessno:accession number, objectid:object id, objname:object name, homeloc:home location, catno:catalogue number,
    itemid:item id, itemno:item number, productid:product id, objectno:object number, imagefile:image file,
    recfrom:received from, recdate:date received, curvalue:current value, filename:file name""".split(",")
)
_THING = (
    r"(object|item|product|asset|article|artwork|artefact|artifact|work|specimen|exhibit|record|part|piece|thing|"
    r"entity|animal|plant|vehicle|book|dish|equipment|tool|species|variant|catalog|catalogue|stock|model|device|goods)"
)
# For each part, the labels that announce it, the surest first.
_ROLES = {
    role: [re.compile(pattern) for pattern in patterns]
    for role, patterns in {
        "id": [
            r"id|identifier|(variant )?sku|(accession|inventory)( number| id| code)?|asset tag",
            rf"{_THING} (id|number|code|reference|sku|tag)",
            r"number|code|reference( number)?|tag|key|handle|uid|uuid|barcode|ean|upc|gtin|isbn|serial( number)?",
        ],
        "name": [
            r"title|name|(product|item|asset|common|display|full|english|dish) name|(product|item|object|work) title",
            rf"{_THING}( name)?|label|concept|subject",
        ],
        "alias": [r"alias(es)?|aka|also (known as|called)|(other|alternat\w+|alt) (name|title)s?|synonyms?|nicknames?"],
        "kind": [
            rf"object name|{_THING} (type|kind)|species|animal|plant|breed|object|item|thing|product",
            rf"type|kind|({_THING} )?category|class|classification|what it is",
        ],
        "description": [r"(visual|physical) description|appearance|looks?( like)?", r"(\w+ )?description|caption"],
        "photo": [r"(\w+ )?(photo|photograph|image|picture|thumbnail)s?( (file|path|name|url|src|file name|\d+))?"],
    }.items()
}
_TRIPLE_PARTS = {
    "head": "head subject entity thing item source from start concept name s h",
    "relation": "relation predicate property attribute relationship rel edge p r",
    "tail": "tail object value target to end o t",
    "weight": "weight confidence score probability strength w",
    "state": "state",
}


@lru_cache(maxsize=1 << 14)
def label_of(header: str) -> str:
    """A header in plain lower-case words: "unitPrice_EUR" is "unit price eur", "ACQ_DT" is "acquisition date"."""
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", header.removeprefix("/r/")).replace("#", " number ")
    return " ".join(_SHORT.get(word, word) for word in words(spaced)) or header


def announcing(role: str, labels: Sequence[str]) -> list[int]:
    """The columns whose labels announce a role, the likeliest first."""
    return [at for pattern in _ROLES[role] for at, label in enumerate(labels) if pattern.fullmatch(label)]


def triple_parts(header: Sequence[str]) -> dict[str, int] | None:
    """Where head, relation, tail and any weight or state stand, if this is the header of a list of triples."""
    cells = [cell.casefold() for cell in header]
    parts = {}
    for part, names in _TRIPLE_PARTS.items():
        if found := [cells.index(name) for name in names.split() if name in cells]:
            parts[part] = found[0]
    if not {"head", "relation", "tail"} <= parts.keys():
        return None
    # A table of things may have columns called name, property and value among many more.
    return parts if len(cells) - len(parts) < 2 or cells[parts["relation"]] in ("relation", "predicate") else None
