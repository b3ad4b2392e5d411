"""Results as the values that JSON has."""

import dataclasses
import math
from collections.abc import Mapping
from datetime import datetime
from typing import Any

from failcast.errors import FailcastError


def column_values(rows: Any) -> list[list[Any]]:
    """Each column of an Arrow table or batch, as Python's values."""
    try:
        return [column.to_pylist() for column in rows.columns]
    except (OverflowError, ValueError):
        raise FailcastError(
            "the result has a time outside the years 1 to 9999, or finer than a microsecond: cast it to varchar"
        ) from None


def plain(value: Any) -> Any:
    if dataclasses.is_dataclass(value):
        return {field.name: plain(getattr(value, field.name)) for field in dataclasses.fields(value)}
    if isinstance(value, Mapping):
        return {str(key): plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [plain(item) for item in value]
    if isinstance(value, datetime):
        return value.isoformat().replace("+00:00", "Z")
    if isinstance(value, float):
        return value if math.isfinite(value) else None
    # Arrow tables, and NumPy's arrays and numbers.
    for method in ("to_pylist", "tolist"):
        if hasattr(value, method):
            return plain(getattr(value, method)())
    return value
