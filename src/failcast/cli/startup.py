"""Spares a command the imports that it has no use for, on which most of a short one's time would go."""

import atexit
import gc
import os
import sys

from failcast import defaults

_OBJECTS_PER_COLLECTION = 100_000


class _Absent:
    def find_spec(self, name: str, *_: object) -> None:
        if name in ("pandas", "sklearn"):
            raise ModuleNotFoundError(name=name)


def start_lightly(engine: str) -> None:
    """Arrow imports pandas wherever it finds it, and XGBoost scikit-learn. Spark needs pandas.

    A process that already has Arrow is someone else's, and is left be.
    """
    if engine == defaults.ENGINE and "pyarrow" not in sys.modules:
        sys.meta_path.insert(0, _Absent())
        os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
        gc.set_threshold(_OBJECTS_PER_COLLECTION)
        atexit.register(gc.freeze)
