"""What a data file holds, before it is made into a model's table."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from typing import Any

import pandas as pd
from scipy import sparse

from bayesbic.graphs import Graph


@dataclass(frozen=True)
class Source:
    """A file's values, and what came with them."""

    data: Any  # a table, a SparseTable, or an AnnData whose X is the chosen values
    grid: Graph | None = None  # an image's own
    anndata: Any = None  # all of an .h5ad file
    features_in_rows: bool = False  # the format says so, and a field must turn the data round
    row_annotations: pd.DataFrame | None = None
    column_annotations: pd.DataFrame | None = None


@dataclass(frozen=True, eq=False)
class SparseTable:
    """A sparse matrix with ids and notes, under the names that a DataFrame gives them."""

    values: sparse.sparray
    index: pd.Index
    columns: pd.Index
    attrs: dict[str, Any] = field(default_factory=dict)

    @property
    def shape(self) -> tuple[int, int]:
        return self.values.shape

    @property
    def T(self) -> SparseTable:
        return SparseTable(self.values.T, self.columns, self.index, self.attrs)

    def __len__(self) -> int:
        return len(self.index)

    def __getitem__(self, rows: Any) -> SparseTable:
        """The rows that a mask or a list of places picks."""
        return replace(self, values=self.values[rows], index=self.index[rows])
