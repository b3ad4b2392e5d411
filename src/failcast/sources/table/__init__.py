"""Any table with a row for each job or attempt: CSV, TSV, Parquet or JSON Lines."""

from __future__ import annotations

import re
from dataclasses import replace
from typing import TYPE_CHECKING

from failcast.errors import FailcastError
from failcast.sources.logfile import Hints, LogFile
from failcast.sources.slurm import fields
from failcast.sources.table.columns import OURS, Names, mapped, usual
from failcast.sources.tabular import delimited

if TYPE_CHECKING:
    from failcast.engine.base import Engine
    from failcast.trace.reading import Reading


def recognises(file: LogFile) -> bool:
    if file.parquet:
        return True
    if re.match(r"[\s\[\]]*\{", file.head):
        keys = re.findall(r'"([^"]{1,40})"\s*:', file.head[:10_000])
        return len({meaning.ours for meaning in map(usual, keys) if meaning}) > 1
    return delimited.find_header(file, usual) is not None


def read(file: LogFile, hints: Hints, engine: Engine) -> Reading:
    from failcast.sources.slurm import reader as sacct
    from failcast.sources.table.containers import contents
    from failcast.sources.table.reader import reading

    names = _names(hints)
    found, blocks = contents(file, hints, names.meaning)
    names.check(found)
    if fields.are_sacct(found) and not names.given and "table" not in (hints.format or ""):
        # A data frame made from sacct's output still has steps, arrays and Slurm's own spellings.
        _, blocks = contents(file, hints, fields.field)
        spelled = (
            replace(block, columns={fields.spelled(name): text for name, text in block.columns.items()})
            for block in blocks
        )
        return sacct.reading(spelled, hints, engine, file.origin)
    return reading(blocks, names, hints, engine, file.origin)


def _names(hints: Hints) -> Names:
    from failcast.sources.tabular.states import MEANINGS, is_state

    for theirs, ours in hints.mapping.items():
        if not (mapped(ours) or is_state(ours) or theirs.lower() == "dates"):
            raise FailcastError(
                f"--map {theirs}={ours}: the right side must be a column ({', '.join(OURS)}, ignore) "
                f"or a state ({', '.join(MEANINGS)})"
            )
    return Names({theirs: ours for theirs, ours in hints.mapping.items() if not is_state(ours)})
