"""A model's content as strict JSON values, and back.

What JSON lacks becomes an object whose key starts with `$`. Lists come back as tuples.
"""

from decimal import Decimal
from math import isfinite
from typing import Any

import numpy as np
import polars as pl

from survacc.models.storage import expressions


def encode(value: Any) -> Any:
    """An expression that `describe` cannot write is kept: it pickles, and `save` refuses it."""
    match value:
        case dict():
            return {name: encode(item) for name, item in value.items()}
        case list() | tuple():
            return [encode(item) for item in value]
        case np.ndarray():
            flat = value.ravel().tolist()
            tag = "$floats" if value.dtype.kind == "f" else "$integers"
            return {
                tag: flat if np.isfinite(value).all() else encode(flat),
                "shape": [*value.shape],
            }
        case np.generic():
            return encode(value.item())
        case float() if not isfinite(value):
            return {"$float": str(value)}
        case Decimal():
            return {"$decimal": str(value)}
        case pl.Expr() if (described := expressions.describe(value)) is not None:
            return {"$expression": encode(described)}
    return value


def decode(value: Any) -> Any:
    match value:
        case list():
            return tuple(item if type(item) is float else decode(item) for item in value)
        case {"$floats": flat, "shape": shape}:
            return np.array(decode(flat), np.float64).reshape(shape)
        case {"$integers": flat, "shape": shape}:
            return np.array(flat, np.int64).reshape(shape)
        case {"$float": text}:
            return float(text)
        case {"$decimal": text}:
            return Decimal(text)
        case {"$expression": described}:
            return expressions.build(decode(described))
        case dict():
            return {name: decode(item) for name, item in value.items()}
    return value
