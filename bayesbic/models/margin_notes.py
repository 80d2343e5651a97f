"""Say what a field's margins do to its variables."""

from __future__ import annotations

import numpy as np
import pandas as pd

from bayesbic.distributions.margins import Margins
from bayesbic.io.objects import cell_name


def margin_notes(margins: Margins, table: pd.DataFrame) -> list[str]:
    """Sentences on the outliers, and on the variables that are modelled through scores."""
    notes, data = [], table.to_numpy()
    outlying = np.argwhere(margins.outliers(data))
    if total := len(outlying):
        row, at = outlying[0].tolist()
        notes.append(
            f"Values far from all the rest are taken as outliers, and say nothing of their sites' "
            f"classes: {total:,} of them, the first being {data[row, at]:.6g} at "
            f"{cell_name(table, row, at)}."
        )
    if curved := [str(table.columns[at]) for at, margin in margins.each if margin.is_curved]:
        notes.append(
            "Some variables are skewed, tied or otherwise not Gaussian within a class, so mu and "
            "the covariance describe them after a rising transformation: "
            f"{', '.join(curved[:5])}{f' and {len(curved) - 5:,} more' * (len(curved) > 5)}."
        )
    return notes
