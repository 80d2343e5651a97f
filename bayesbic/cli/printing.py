"""Findings go to standard output; notes, progress and errors to standard error."""

from __future__ import annotations

import sys
from collections.abc import Collection, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    import xarray as xr

INTERRUPTED = 130  # the shell's status for Ctrl-C
_MOST_LINES = 25


def say(text: str) -> None:
    print(printable(text), file=sys.stderr, flush=True)


def print_notes(notes: Sequence[str]) -> None:
    for note in notes:
        say(f"note: {note}")


def print_written(paths: Sequence[Path], remark: str = "") -> None:
    print(f"Wrote {paths[0].parent}{remark}: {', '.join(path.name for path in paths)}")


def print_table(header: Sequence[str], rows: Sequence[Sequence[Any]]) -> None:
    """Columns padded with spaces, numbers to the right."""
    shown = rows[:_MOST_LINES]
    texts = [[f"{c:.2f}" if isinstance(c, float) else str(c) for c in row] for row in shown]
    widths = [max(map(len, column)) for column in zip(header, *texts, strict=True)]
    sides = [str.ljust if isinstance(cell, str) else str.rjust for cell in rows[0]]
    for line in (header, *texts):
        cells = (side(text, width) for side, text, width in zip(sides, line, widths, strict=True))
        print(printable("  " + "  ".join(cells).rstrip()))
    if len(rows) > len(shown):
        print(f"  and {len(rows) - len(shown)} more")


def print_result(result: xr.DataTree, already_said: Collection[str] = ()) -> None:
    """What was found, and how far to trust it."""
    from bayesbic.results.tree import summary

    facts = summary(result)
    print_notes([note for note in facts["notes"] if note not in already_said])
    noun, header, rows = _FINDINGS[result.attrs["kind"]](result)
    title = " by ".join(dict.fromkeys((facts["model"], facts["method"])))
    print(
        f"{title}: {len(rows) or 'no'} {noun}, in {facts['seconds']:.1f} s (seed {facts['seed']})"
    )
    if rows:
        known = [j for j in range(len(header)) if any(row[j] == row[j] for row in rows)]  # not NaN
        print_table([header[j] for j in known], [[row[j] for j in known] for row in rows])
    figures = facts["choices"] | facts["parameters"] | {"bic": facts["criteria"].get("bic")}
    plain = {
        name: f"{value:.{3 if abs(value) < 100 else 8}g}" if isinstance(value, float) else value
        for name, value in figures.items()
        if isinstance(value, str | int | float)
    }
    if plain:
        print(", ".join(f"{name} = {value}" for name, value in plain.items()))
    print(facts["verdict"], *facts["approximations"], sep="\n")


def _biclusters(result: xr.DataTree) -> tuple[str, list[str], list[tuple[Any, ...]]]:
    from bayesbic.results.views import biclusters

    rows = [
        (one.name, len(one.rows), len(one.columns), one.agreement, _first(one.rows.index))
        for one in biclusters(result)
    ]
    noun = "bicluster" if len(rows) == 1 else "biclusters"
    return noun, ["", "rows", "columns", "chains agree", "surest rows"], rows


def _classes(result: xr.DataTree) -> tuple[str, list[str], list[tuple[Any, ...]]]:
    found = result["labels"].to_dataset()
    label = found["label"].to_numpy()
    probability = found["probability"].transpose("class", "site").to_numpy()
    rows = []
    for place, name in enumerate(found["class"].to_numpy()):
        sure = probability[place][label == place]
        mean = float(sure.mean()) if len(sure) else float("nan")
        rows.append((str(name), len(sure), mean, float(found["agreement"][place])))
    noun = "class" if len(rows) == 1 else "classes"
    return noun, ["", "sites", "mean probability", "chains agree"], rows


_FINDINGS = {"biclusters": _biclusters, "field": _classes}


def _first(ids: Any) -> str:
    return ", ".join(str(name)[:20] for name in ids[:3])


def printable(text: str) -> str:
    """Ids are users' text: a control code in one must not reach the terminal."""
    return "".join(char if char.isprintable() else repr(char)[1:-1] for char in text)
