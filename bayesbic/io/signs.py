"""What a run of cells looks like: numbers, text, ids or a counter."""

from __future__ import annotations

import itertools
import re

import numpy as np

from bayesbic.io.numbers import is_gap, is_number, is_whole, is_word, number

KEY_NAME = re.compile(r"(?i:(^|[\W_])(ids?|fips|geoid|code|index)|^unnamed: 0)$|[a-z]I[Dd]$")
_ID_OF = re.compile(r"(?i:.[\W_](id|fips)|^fov)$|[a-z]I[Dd]$")
ROW_NAME = re.compile(
    r"(gene|site|feature|name|sample|probe(set)?|barcode|spot|cell|row|row.?name|node|pixel|"
    r"id|symbol|entrez|patient|subject|region|id_ref|orf|key)s?(.?(id|name|symbol))?",
    re.IGNORECASE,
)
DRESSED_NUMBER = re.compile(r"[\W_]*\d")  # 45%, $12, (3.5), 12 mg


def columns_of(rows: list[list[str]], width: int) -> list[list[str]]:
    whole = (row[:width] for row in rows if len(row) >= width)
    return [list(column) for column in zip(*whole, strict=True)]


def mostly_numbers(cells: list[str]) -> bool:
    cells = list(itertools.islice(itertools.filterfalse(is_gap, cells), 20))
    return bool(cells) and 2 * sum(map(is_number, cells)) >= len(cells)


def is_text(cells: list[str]) -> bool:
    """Words throughout. Numbers with a unit or a sign on them are a mistake, not a description."""
    if any(map(is_number, cells)):
        return False
    words = [cell for cell in cells if not is_gap(cell)]
    return 2 * sum(bool(DRESSED_NUMBER.match(word)) for word in words) < len(words)


def could_be_ids(cells: list[str]) -> bool:
    """Whole numbers or words, nearly all different."""
    return 10 * len(set(cells)) > 8 * len(cells) and all(is_whole(c) or is_word(c) for c in cells)


def stands_out(name: str, ids: list[str]) -> bool:
    """Whether a name lacks the digits or the capital that every id has."""
    return any(
        not re.search(mark, name) and all(re.search(mark, other) for other in ids)
        for mark in (r"\d", "^[A-Z]")
    )


def names_rows(title: str) -> bool:
    return bool(KEY_NAME.search(title) or ROW_NAME.fullmatch(title))


def are_names(cells: list[str]) -> bool:
    return 2 * len({cell for cell in cells if not DRESSED_NUMBER.match(cell)}) > len(cells)


def are_keys(cells: list[str]) -> bool:
    return all(map(is_whole, cells)) and len(set(cells)) == len(cells)


def is_key(title: str, cells: list[str]) -> bool:
    """Whether a column numbers things. An id of something else, such as a state, may repeat."""
    if _ID_OF.search(title):
        return all(is_whole(cell) or is_gap(cell) for cell in cells)
    return bool(KEY_NAME.search(title)) and are_keys(cells)


def counts_rows(cells: list[str]) -> bool:
    return len(cells) > 2 and are_keys(cells) and set(np.diff([int(c) for c in cells])) == {1}


def rises(cells: list[str]) -> bool:
    values = np.array([number(cell.replace(",", "."), ".") for cell in cells], float)
    return bool((values[1:] >= values[:-1]).all()) and 2 * len(set(cells)) > len(cells)
