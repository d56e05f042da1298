"""`knowsight facts`: build, fetch, show and check facts."""

import json
import os
import shlex
import sys
from pathlib import Path
from typing import Annotated

import typer

from knowsight.app import options
from knowsight.app.check import check
from knowsight.errors import KnowsightError
from knowsight.explanation.plain import printable

app = typer.Typer(help="Build, download, look into and check facts.", no_args_is_help=True)
app.command()(check)


@app.command()
def build(
    files: Annotated[
        list[Path],
        typer.Argument(
            help="Files of ConceptNet, DBpedia, Visual Genome, hasPartKB or FVQA; your tables; built folders."
        ),
    ],
    out: Annotated[Path, typer.Option(help="The folder to write, for --facts.")],
    dataset: Annotated[str | None, typer.Option(help="Prune to the concepts of this data set's train split.")] = None,
    data: Annotated[Path | None, typer.Option(help="That data set's folder.")] = None,
    concepts: Annotated[Path | None, typer.Option(help="Prune to the concepts in this file, one a line.")] = None,
    max_facts: Annotated[int | None, typer.Option(min=1, help="Keep at most this many, the strongest first.")] = None,
    background: Annotated[
        bool, typer.Option("--background", help="Read your tables as general knowledge, which never declines.")
    ] = False,
    shuffle: Annotated[int | None, typer.Option(min=0, metavar="SEED", help="Shuffle the tails, as a control.")] = None,
    overwrite: options.Overwrite = False,
) -> None:
    """Build one memory-mapped graph from files of facts, compressed or not."""
    from knowsight.datasets.catalog import training_examples
    from knowsight.knowledge.embedded import embedded_graph
    from knowsight.knowledge.folder import Pruning, build_folder

    if (dataset is None) != (data is None):
        raise KnowsightError("--dataset and --data go together")
    examples = training_examples(dataset, data) if dataset and data else []
    names = [label for example in examples for label in example.labels or ()]
    if examples:
        names += map(embedded_graph().name, embedded_graph().visible)
    if concepts:
        try:
            listed = [line for line in concepts.read_text(encoding="utf-8-sig").splitlines() if line.strip()]
        except UnicodeError as error:
            raise KnowsightError(f"{concepts} is not UTF-8 text: save it as UTF-8") from error
        if not listed:
            raise KnowsightError(f"{concepts} names no concepts")
        names += listed
    pruning = Pruning([example.question for example in examples], names, max_facts) if names or max_facts else None
    built = build_folder(files, out, pruning=pruning, background=background, shuffle_seed=shuffle, overwrite=overwrite)
    for line in "\n".join(built.notes).splitlines():
        print(printable(line), file=sys.stderr)
    counts = built.counts()
    print(f"{out}: {counts['facts']:,} facts, {counts['concepts']:,} concepts, {len(counts['relations']):,} relations")


@app.command()
def fetch(
    sources: Annotated[
        list[str] | None, typer.Argument(help="conceptnet, dbpedia, visual-genome or haspart. None lists them.")
    ] = None,
    out: Annotated[Path, typer.Option(help="The folder to download into.")] = Path("sources"),
    mirror: Annotated[str | None, typer.Option(metavar="URL", help="Take the same file names from here.")] = None,
) -> None:
    """Download public knowledge graphs, resumably, and state their licences."""
    from knowsight.knowledge import fetch as public

    if unknown := [name for name in sources or () if name.lower() not in public.SOURCES]:
        raise KnowsightError(f"there is no source {unknown[0]!r}; there are: {', '.join(public.SOURCES)}")
    paths = []
    for name in map(str.lower, sources or public.SOURCES):
        source = public.SOURCES[name]
        print(f"{name}: {source.title}. Licence: {source.licence}", flush=True)
        for file, url in source.files.items() if sources else ():
            public.fetch(f"{mirror.rstrip('/')}/{file}" if mirror else url, out / file)
            paths.append(str(out / file))
    if paths:
        print(f"Next: knowsight facts build {shlex.join(paths)} --out graph")


@app.command()
def show(
    what: Annotated[
        list[str] | None, typer.Argument(metavar="[DIR] [CONCEPT]", help="A built folder or a file, and a concept.")
    ] = None,
    facts: Annotated[list[Path] | None, typer.Option(help="Look here in place of the embedded graph.")] = None,
    limit: Annotated[int, typer.Option(min=1, max=10**9, help="The most facts, sources or relations to list.")] = 50,
    as_json: options.Json = False,
) -> None:
    """Count a graph's facts, or list what it knows about a concept. By default, the embedded graph."""
    from knowsight.knowledge.folder import Contents

    paths = [*(facts or ()), *(Path(word) for word in what or () if _is_path(word))]
    concept = " ".join(word for word in what or () if not _is_path(word))
    contents = Contents.open(paths)
    if concept:
        found, total = contents.about(concept, limit)
        if not total:
            raise KnowsightError(f"nothing is known about {concept!r}")
        rows = [{**vars(fact), "weight": round(weight, 3)} for fact, weight in found]
        lines = ["{head} --{relation}--> {tail}  ({weight:.2f}, {source})".format(**row) for row in rows]
        lines += [f"and {total - len(rows):,} more: raise --limit"] if total > len(rows) else []
        print(
            json.dumps({"concept": concept, "total": total, "facts": rows})
            if as_json
            else "\n".join(map(printable, lines))
        )
    elif as_json:
        print(json.dumps(contents.counts()))
    else:
        counts = contents.counts()
        print(f"{counts['facts']:,} facts on {counts['concepts']:,} concepts, {counts['visible']:,} marked as visible")
        for part in ("sources", "relations"):
            print(f"{len(counts[part]):,} {part}:")
            for name, count in list(counts[part].items())[:limit]:
                print(f"{count:>12,}  {printable(name)}")


def _is_path(word: str) -> bool:
    """A folder of photos called `cat` must not hide the concept."""
    return os.sep in word or os.path.isfile(word) or os.path.isfile(f"{word}/graph.json")  # noqa: PTH113 (never raises)
