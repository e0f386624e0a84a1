"""Reading a dictionary: a table with a column `entity`, and `name` or `aliases` or both."""

import csv
import re
from collections.abc import Iterator
from pathlib import Path

from streamrec.content.pages import MAX_ENTITY_BYTES
from streamrec.errors import InputError
from streamrec.text_files import read_text

_HEADER_WITHIN = 20
_LONGEST_LINE = 100_000
_ROLES = {
    "entity": r"entity|(entity ?)?id|qid|mid",
    "name": r"(entity ?)?(name|label|title)",
    "aliases": r"(alias(es)?|synonyms?|names) ?\d*",
}


def read_dictionary(path: Path) -> list[tuple[str, str]]:
    """(entity, name) for each name and alias."""
    where = f"the dictionary {path}"
    lines = read_text(path, where).split("\n")
    if max(map(len, lines)) > _LONGEST_LINE:
        raise InputError(f"{where} has a line of over {_LONGEST_LINE:,} characters. Split it.")
    above, separator, header = _header(lines, where)
    roles = list(map(_role, header))
    pairs: list[tuple[str, str]] = []
    rest = (f"{line}\n" for line in lines[above:])
    reader, number = csv.reader(rest, delimiter=separator, skipinitialspace=True), above + 1
    try:
        for row in reader:
            cells = [cell.strip() for cell in row]
            if any(cells) and cells != header:
                pairs += _pairs(roles, cells, f"{where}, line {number}")
            number = above + reader.line_num + 1
    except csv.Error as error:
        raise InputError(f"{where}, line {number}: {error}. Check the row's quotes.") from None
    if not pairs:
        raise InputError(f"{where} has no entities. Check the export that made it.")
    return pairs


def _header(lines: list[str], where: str) -> tuple[int, str, list[str]]:
    """Find the header. Returns its line number, its separator and its cells."""
    for number, line in enumerate(lines[:_HEADER_WITHIN], 1):
        separator = max("\t,;|", key=line.count)
        row = next(csv.reader([line], delimiter=separator, skipinitialspace=True), [])
        cells = [cell.strip() for cell in row]
        if {"entity", "name"} & set(map(_role, cells)):
            return number, separator, cells
    raise InputError(f"{where} has no header. Name its columns entity, name and aliases.")


def _role(column: str) -> str | None:
    plain = column.lower().replace("_", " ")
    return next((role for role, names in _ROLES.items() if re.fullmatch(names, plain)), None)


def _pairs(roles: list[str | None], cells: list[str], where: str) -> Iterator[tuple[str, str]]:
    if any(cells[len(roles) :]):
        raise InputError(f"{where}: more cells than columns. Quote names, and join aliases by |.")
    given = [(role, cell) for role, cell in zip(roles, cells, strict=False) if cell]
    if any("\n" in cell for role, cell in given if role):
        raise InputError(f"{where}: a name runs on to the next line. Check the row's quotes.")
    key = "entity" if "entity" in roles else "name"
    entity = next((cell for role, cell in given if role == key), None)
    if entity is None:
        raise InputError(f"{where}: the {key} is missing. Complete the row or remove it.")
    if len(entity.encode()) > MAX_ENTITY_BYTES:
        raise InputError(f"{where}: the {key} has over {MAX_ENTITY_BYTES} bytes. Shorten it.")
    names = [cell for role, cell in given if role == "name"] or [entity]
    aliases = (one for role, cell in given if role == "aliases" for one in re.split("[|;]", cell))
    return ((entity, name.strip()) for name in (*names, *aliases) if name.strip())
