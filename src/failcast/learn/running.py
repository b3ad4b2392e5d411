"""Running totals by key, over rows that are in order of key and then of time."""

import numpy as np
import pyarrow as pa

from failcast.analysis.arrays import Floats, Integers


def places(keys: pa.Array | pa.ChunkedArray, known: pa.Array) -> Integers:
    """Where each key is among the `known`. A null or unknown one is just past their end."""
    import pyarrow.compute as pc

    return np.asarray(pc.index_in(keys, known, skip_nulls=True).fill_null(len(known)), np.int64)


def recurrence(keep: Floats, added: Floats) -> Floats:
    """Solves `state[i] = keep[i] * state[i - 1] + added[i]` in each row of `added`, which it may overwrite.

    That is a bidiagonal system, so LAPACK does it at compiled speed.
    """
    from scipy.linalg.lapack import dtbtrs

    bands = np.ones((2, len(keep)), order="F")
    bands[1, :-1] = -keep[1:]
    states: Floats = dtbtrs(bands, added.T, uplo="L", diag="U", overwrite_b=True)[0].T
    return states


def running_max(key: Integers, values: Integers) -> Integers:
    levels, level = np.unique(values, return_inverse=True)
    floor = key * len(levels)
    greatest: Integers = levels[np.maximum.accumulate(floor + level) - floor]
    return greatest
