"""Reading a TOML file, or a folder of them, into one table. What the keys mean is in `config.py`."""

import math
import os
import tomllib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from scorewatch.errors import ConfigError


def read_config(path: str | os.PathLike[str]) -> dict[str, str]:
    """The text of a file, or of each TOML file in and under a folder, by its path."""
    from charset_normalizer import from_bytes

    texts = {}
    try:
        for file in _toml_files(Path(path)) if Path(path).is_dir() else [Path(path)]:
            readings = from_bytes(file.read_bytes(), cp_isolation=["utf_8", "utf_16"], threshold=math.inf)
            if (text := readings.best()) is None:
                raise ConfigError(f"{file} is not UTF-8: save it in that encoding")
            texts[str(file)] = str(text)
    except OSError as error:
        raise ConfigError(f"cannot read the configuration {error.filename}: {error.strerror}") from None
    if not texts:
        raise ConfigError(f"the folder {path} has no .toml file: put the settings there, or name another")
    return texts


def _toml_files(folder: Path) -> Iterator[Path]:
    for entry in sorted(folder.iterdir()):
        # Editors keep hidden copies, and so does a mounted ConfigMap.
        if entry.name.startswith("."):
            continue
        if entry.is_dir():
            yield from _toml_files(entry)
        elif entry.suffix.lower() == ".toml":
            yield entry


def tables_of(texts: Mapping[str, str]) -> dict[str, dict[str, Any]]:
    """From what `read_config` gives."""
    files = {}
    for name, text in texts.items():
        try:
            files[name] = tomllib.loads(text)
        except tomllib.TOMLDecodeError as error:
            raise ConfigError(f"{name} is not valid TOML: {error}") from None
    return files


def merged_tables(tables: Mapping[str, Mapping[str, Any]], place: str = "") -> dict[str, Any]:
    """`tables` is by file. Several may add to one table, but no value may replace another."""
    merged = {}
    for key in dict.fromkeys(key for table in tables.values() for key in table):
        values = {file: table[key] for file, table in tables.items() if key in table}
        if len(values) == 1:
            (merged[key],) = values.values()
        elif all(isinstance(value, Mapping) for value in values.values()):
            merged[key] = merged_tables(values, f"{place}{key}.")
        else:
            hint = " [[notify]] gets every team's alarms; a team's own go in [[teams.NAME.notify]]."
            raise ConfigError(
                f"{place}{key} is set in {' and in '.join(values)}: keep it in one file."
                + hint * (f"{place}{key}" == "notify")
            )
    return merged


@contextmanager
def naming_files(files: Mapping[str, Mapping[str, Any]], *places: tuple[str, ...]) -> Iterator[None]:
    """In a folder, a ConfigError is made to name the files that set these places."""

    def has(table: object, keys: tuple[str, ...]) -> bool:
        return not keys or (isinstance(table, Mapping) and keys[0] in table and has(table[keys[0]], keys[1:]))

    try:
        yield
    except ConfigError as error:
        if len(files) == 1:
            raise
        names = [file for file, table in files.items() if any(has(table, keys) for keys in places)]
        raise ConfigError(f"{' and '.join(names)}: {error}") from None
