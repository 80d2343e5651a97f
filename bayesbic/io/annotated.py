"""AnnData objects: values and neighbours out, results written back."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import pandas as pd

from bayesbic import graphs
from bayesbic.errors import InputError
from bayesbic.io.annotated_graphs import spatial_graph
from bayesbic.io.files import listed
from bayesbic.io.images import NoData
from bayesbic.io.layout import choose_columns
from bayesbic.io.objects import as_table, in_memory, with_gaps
from bayesbic.io.preprocessing import preprocess


def from_anndata(
    adata: Any,
    *,
    array: str | None = None,
    spatial: str | None = None,
    slide: str | None = None,
    **preprocessing: Any,
) -> tuple[pd.DataFrame, graphs.Graph | None]:
    """Return an AnnData's values, one row an observation, and its graph if it has one.

    Parameters
    ----------
    adata : AnnData
    array : str, optional
        A layer, an ``obsm`` entry such as ``"X_pca"``, or ``"raw"``. The default is ``X``.
    spatial : str, optional
        A graph in ``obsp`` or positions in ``obsm``. The default is squidpy's
        ``obsp["spatial_connectivities"]``, and without it ``obsm["spatial"]``.
    slide : str, optional
        The column of ``obs`` that tells slides apart. They share no edge.
    **preprocessing
        ``log_normalise``, ``top`` and the other options of `preprocess`.
    """
    values = chosen_values(adata, array)
    if preprocessing:
        values = preprocess(values, features="columns", **preprocessing)
    return as_table(values), spatial_graph(adata, spatial, slide)


def read_h5ad(path: Path) -> Any:
    import h5py

    try:
        import anndata
    except ImportError:
        raise InputError(
            "reading .h5ad needs the anndata extra; in your clone of bayesbic, run: "
            'pip install ".[anndata]"'
        ) from None
    with h5py.File(path) as file:
        if "obs" not in file or "var" not in file:
            raise InputError("this HDF5 file is no AnnData; if 10x wrote it, name it .h5")
    return anndata.read_h5ad(path)


def chosen_values(
    adata: Any,
    array: str | None,
    variables: Sequence[str] | None = None,
    drop: Sequence[str] = (),
    no_data: NoData | None = None,
) -> Any:
    """An AnnData whose X is the chosen values, in memory and sparse if they were."""
    if array in (None, "X"):
        values, names = adata.X, adata.var_names
    elif array in adata.layers:
        values, names = adata.layers[array], adata.var_names
    elif array == "raw" and adata.raw is not None:
        values, names = adata.raw.X, adata.raw.var_names
    elif array in adata.obsm:
        values = adata.obsm[array]
        names = [f"{array} {j + 1}" for j in range(values.shape[1])]
        if isinstance(values, pd.DataFrame):
            values, names = as_table(values).to_numpy(), values.columns.map(str)
    else:
        known = ["X", *filter(None, adata.layers), *adata.obsm]
        raise InputError(f"the AnnData has no layer or obsm entry {array!r}, only {listed(known)}")
    values, names = in_memory(values), pd.Index(names)
    if variables is not None or drop:
        wanted = choose_columns(names, variables, drop)
        values, names = values[:, wanted], names[wanted]
    values = with_gaps(values, no_data)
    return type(adata)(values, pd.DataFrame(index=adata.obs_names), pd.DataFrame(index=names))
