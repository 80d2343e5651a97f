"""Rows and columns that sum up a table, and are no part of it."""

from __future__ import annotations

import re

import numpy as np
import pandas as pd

from bayesbic.errors import InputError
from bayesbic.io.delimited import TABLE_END
from bayesbic.io.files import listed
from bayesbic.io.objects import noting

# Reads that HTSeq, STAR and featureCounts gave to no gene. R puts an X before an underscore.
_COUNTER = (
    r"(?:X?__)?(?:no_feature|too_low_aQual|not_aligned|alignment_not_unique)|X?__ambiguous.*"
    r"|N_(?:unmapped|multimapping|noFeature|ambiguous)|Unassigned_[A-Z][A-Za-z_]+"
)
_TOTAL = r"(?:(?:grand|row|col|column)\W?)?(?:totals?|sums?):?"
_MAY_SUM = rf"{_TOTAL}|all|totals?[\W_].*|.*[\W_]totals?"
_MEAN = r"(?:(?:row|col|column)\W?)?(?:means?|average|avg):?"


def without_totals(
    table: pd.DataFrame, about: pd.DataFrame, keep_columns: bool
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Leave totals, means and summary counters out of a table and its rows' annotations."""
    rows, notes = _summaries(table, "row")
    if rows.any():
        table, about = table[~rows], about[~rows]
    if not keep_columns:
        columns, more = _summaries(table.T, "column")
        table = table.loc[:, ~columns] if columns.any() else table
        notes += [f"{note[:-1]} (see --variables)." for note in more]
    return noting(table, *notes), about


def _summaries(table: pd.DataFrame, side: str) -> tuple[np.ndarray, list[str]]:
    """Which rows sum up the others, and a sentence on each kind."""
    names, values = table.index, table.to_numpy()
    if names.dtype.kind in "iu" or not len(names):
        return np.zeros(len(names), bool), []
    found, notes = np.array(names.str.fullmatch(_COUNTER), bool), []
    if found.any():
        found |= names.isin(["ambiguous", "Assigned"])
        if found.all():
            raise InputError("it holds a read counter's summary alone; give the file of counts")
        notes.append(f"Left out as a counter's summary, not data: {listed(names[found])}.")
    found[-1] |= bool(TABLE_END.match(names[-1]))

    named = np.array(names.str.fullmatch(f"{_MAY_SUM}|{_MEAN}", case=False), bool)
    parts = ~found & ~named
    if not named.any() or parts.sum() < 2:
        return found, notes
    sums, sizes = np.nansum(values[parts], axis=0), np.nansum(abs(values[parts]), axis=0)
    for place in np.flatnonzero(named):
        is_mean = re.fullmatch(_MEAN, names[place], re.IGNORECASE)
        terms = (~np.isnan(values[parts])).sum(axis=0) if is_mean else 1
        excess = np.nan_to_num(values[place] * terms - sums)
        # Some parts of a plain total may have been dropped or never listed.
        if re.fullmatch(_TOTAL, names[place], re.IGNORECASE):
            excess = np.minimum(excess, 0)
        if (abs(excess) <= 0.02 * sizes).all():  # each part was rounded
            found[place] = True
            verb = "averages" if is_mean else "sums"
            notes.append(f"Left out the {side} {names[place]!r}: it {verb} the others.")
    return found, notes
