"""Works out a log's attempts once, for a caller with many questions."""

from failcast.analysis.charges import charges
from failcast.engine.sql import conform, quoted
from failcast.trace.schema import ATTEMPTS
from failcast.trace.trace import Trace

_MEMORY_PER_ATTEMPT = 4000
"""In bytes of the limit, of which an attempt takes about a tenth."""


def fits_memory(trace: Trace) -> bool:
    return trace.attempt_count * _MEMORY_PER_ATTEMPT <= trace.engine.limits.memory


def held(trace: Trace) -> Trace:
    """The same trace with its attempts and their `charges` in a table, unless they are too many.

    Otherwise each query reads, joins and plans them afresh. `key`, which only an import needs, is left empty.
    """
    if not fits_memory(trace):
        return trace
    empty = {name: kind for name, kind in ATTEMPTS.items() if name == "key" or not trace.knows(name)}
    filled = [quoted(name) for name in trace.engine.columns(charges(trace)) if name not in empty]
    table = trace.table(f"select {', '.join(filled)} from {charges(trace)}")
    return trace.altered({"attempts": f"select {', '.join(filter(None, ['*', conform(empty, ())]))} from {table}"})
