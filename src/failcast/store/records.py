"""Keeps each distinct record once, with the numbers of the imports that told it.

Nightly exports repeat most of their rows, and any one of them must still be able to leave the store again.
"""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace

from failcast.engine.base import Engine
from failcast.engine.paths import StorePath
from failcast.engine.sql import conform, lit, quoted
from failcast.store.folder import new_file
from failcast.store.manifest import Piece
from failcast.trace.alignment import Log, numbers
from failcast.trace.schema import RECORDS

ORDER = "submitted_at, job, seq"


def logs(pieces: Sequence[Piece]) -> dict[int, Log]:
    return {n: Log(piece.name, piece.zoned) for n, piece in enumerate(pieces) if "records" in piece.files}


def pooled(engine: Engine, store: StorePath, pieces: Sequence[Piece], first: int = 0) -> str:
    """A view of the records of the pieces from place `first` on.

    It has the columns of `RECORDS`, and `imports`: the places of their pieces, as in `0,2`.
    """
    selects = [_renumbered(engine, store / file, places) for file, places in _by_file(pieces, first).items()]
    return engine.view(" union all ".join(selects) or f"select {conform(RECORDS, ())}, '' as imports where false")


def write_own(engine: Engine, records: str, path: StorePath) -> None:
    """Writes the records of one piece, as its number 0."""
    columns = conform(RECORDS, engine.columns(records))
    engine.write(f"select {columns}, '0' as imports from {records}", path, in_parts=True)


def gather(engine: Engine, store: StorePath, pieces: Sequence[Piece]) -> list[Piece]:
    """The pieces with all their records in one file, which holds nothing else."""
    pieces = [counted(engine, store, piece) for piece in pieces]
    files = _by_file(pieces)
    if len(files) <= 1 and all(_holds_only(engine, store / file, places) for file, places in files.items()):
        return pieces
    return rewrite(engine, store, pieces, distinct(pooled(engine, store, pieces)))


def distinct(records: str) -> str:
    """SQL for each of the records once, with all its `imports`."""
    content = ", ".join(quoted(name) for name in RECORDS if name != "seq")
    places = "list_sort(flatten(list(cast(string_split(imports, ',') as integer[]))))"
    return f"""
        select {content}, min(seq) as seq, array_to_string(cast({places} as varchar[]), ',') as imports
        from (select {content}, min(seq) as seq, imports from {records} group by {content}, imports) once
        group by {content}"""


def rewrite(engine: Engine, store: StorePath, pieces: Sequence[Piece], records: str) -> list[Piece]:
    """The pieces with these records in place of theirs."""
    file = new_file("records")
    engine.write(f"{records} order by {ORDER}", store / file, compact=True, in_parts=True)
    return sharing(pieces, file)


def sharing(pieces: Sequence[Piece], file: str) -> list[Piece]:
    return [
        replace(piece, files={**piece.files, "records": file}, number=n) if "records" in piece.files else piece
        for n, piece in enumerate(pieces)
    ]


def _by_file(pieces: Sequence[Piece], first: int = 0) -> dict[str, dict[int | None, int]]:
    """For each file of records: its numbers for pieces, and their places now."""
    files: dict[str, dict[int | None, int]] = defaultdict(dict)
    for place in logs(pieces):
        if place >= first:
            files[pieces[place].files["records"]][pieces[place].number] = place
    return files


def _sets(engine: Engine, relation: str) -> list[str]:
    return [imports for (imports,) in engine.tuples(f"select distinct imports from {relation}")]


def _holds_only(engine: Engine, file: StorePath, places: Mapping[int | None, int]) -> bool:
    return None in places or all(n in places for s in _sets(engine, engine.read_parquet([file])) for n in numbers(s))


def _renumbered(engine: Engine, file: StorePath, places: Mapping[int | None, int]) -> str:
    relation = engine.read_parquet([file])
    columns = conform(RECORDS, engine.columns(relation))
    if None in places:
        return f"select {columns}, '{places[None]}' as imports from {relation}"
    renamed = {
        imports: ",".join(map(str, sorted(places[number] for number in numbers(imports) if number in places)))
        for imports in _sets(engine, relation)
    }
    if all(old == new for old, new in renamed.items()):
        return f"select {columns}, imports from {relation}"
    pairs = ", ".join(f"({lit(old)}, {lit(new)})" for old, new in renamed.items())
    return f"""
        select {columns}, renamed as imports
        from {relation} join (values {pairs}) as sets (old, renamed) on imports = old where renamed <> ''"""


def counted(engine: Engine, store: StorePath, piece: Piece) -> Piece:
    if "records" not in piece.files or piece.records is not None:
        return piece
    [(count,)] = engine.tuples(f"select count(*) from {engine.read_parquet([store / piece.files['records']])}")
    return replace(piece, records=count)
