"""The stored form of a model: its kind, a format number, and named values.

For a new kind of model, subclass `Stored` with `kind=`, and write its two methods. The names in
the content belong to the format, not to the classes: to change one, raise `FORMAT` and let
`_restore` bring older content up to date.
"""

import json
from dataclasses import fields
from os import PathLike
from pathlib import Path
from typing import Any, ClassVar, NoReturn, Self, TypeAlias
from zlib import crc32

from survacc.errors import InputError
from survacc.models.storage import release_0_1
from survacc.models.storage.values import decode, encode

FORMAT = 1
Content: TypeAlias = dict[str, Any]

_KINDS: dict[str, type["Stored"]] = {}


class Stored:
    """A model that can be saved and pickled."""

    _kind: ClassVar[str]

    def __init_subclass__(cls, kind: str | None = None) -> None:
        if kind is not None:
            cls._kind, _KINDS[kind] = kind, cls

    def _content(self) -> Content:
        raise NotImplementedError

    @classmethod
    def _from_content(cls, content: Content) -> Self:
        raise NotImplementedError

    def save(self, path: str | PathLike[str]) -> None:
        """Write a JSON file, which `survacc.load` reads in this and every later release.

        Parameters
        ----------
        path
            The file to write. One that exists is replaced.
        """
        file, document = _file(path), self._document()
        document["checksum"] = _checksum(document)
        file.write_text(json.dumps(document, allow_nan=False) + "\n", "utf-8")

    def _document(self) -> Content:
        return {"format": FORMAT, "kind": self._kind, "model": encode(self._content())}

    def __reduce__(self) -> tuple[Any, ...]:
        return _restore, (self._document(),)

    def __setstate__(self, state: dict[str, Any]) -> None:
        """Only a pickle from release 0.1 has a state."""
        content, extras = release_0_1.migrate(state)
        vars(self).update(extras | vars(self._from_content(content)))


def fields_of(record: Any) -> Content:
    """A dataclass's public fields, for one whose names are also those of the format."""
    return {f.name: getattr(record, f.name) for f in fields(record) if not f.name.startswith("_")}


def load(path: str | PathLike[str]) -> Any:
    """Read the model that its `save` method wrote, in this release or an earlier one.

    A model's formulas run as Python code, so load only files that you trust.

    Parameters
    ----------
    path
        The JSON file.

    Raises
    ------
    InputError
        If the file is damaged, holds no model, or comes from a later format.
    """
    file = _file(path)
    try:
        document = json.loads(file.read_bytes())
    except (ValueError, RecursionError):
        document = None
    if not (isinstance(document, dict) and type(document.get("format")) is int):
        raise InputError(
            f"The file {str(file)!r} is damaged, or holds no survacc model. `load` reads the JSON "
            "that `model.save(path)` writes; open a pickle with `pickle.load`."
        )
    if document["format"] <= FORMAT and document.pop("checksum", None) != _checksum(document):
        raise InputError(
            f"The file {str(file)!r} is damaged, or was changed after it was saved. Restore it "
            "from a copy, or save the model again."
        )
    return _restore(document)


def _restore(document: Content) -> Stored:
    if document["format"] > FORMAT or document["kind"] not in _KINDS:
        raise InputError(
            f"The model was stored by a later release of survacc (format {document['format']}, "
            f"kind {document.get('kind')!r}). This one reads format {FORMAT}, and the kinds "
            f"{', '.join(_KINDS)}. Upgrade survacc."
        )
    return _KINDS[document["kind"]]._from_content(decode(document["model"]))


# Pickles name this function, so it lives at a path that never moves.
_restore.__module__ = "survacc"
release_0_1.install(_KINDS)


def _file(path: object) -> Path:
    if not isinstance(path, str | PathLike):
        raise InputError(f"`path` must be the path of a file, got {type(path).__name__}.")
    return Path(path).expanduser()


def _checksum(document: Content) -> str:
    text = json.dumps(document, sort_keys=True, default=_refuse_expression)
    return f"{crc32(text.encode()):08x}"


def _refuse_expression(expression: object) -> NoReturn:
    raise InputError(
        f"The model reads the expression `{expression}`, which has a step that a model file cannot "
        "hold. Add it to the frame with `with_columns`, and fit the model with that column's name."
    )
