"""Files and Python objects in, results out."""

from bayesbic.io.annotated import from_anndata
from bayesbic.io.neighbours import read_edges
from bayesbic.io.objects import as_matrix, as_sites, as_table
from bayesbic.io.positions import read_positions
from bayesbic.io.preprocessing import Preprocessing, count_warning, preprocess
from bayesbic.io.reading import read_annotations, read_image, read_mask, read_sparse, read_table
from bayesbic.io.site_files import read_columns, read_labels
from bayesbic.io.write_back import annotate

__all__ = [
    "Preprocessing",
    "annotate",
    "as_matrix",
    "as_sites",
    "as_table",
    "count_warning",
    "from_anndata",
    "preprocess",
    "read_annotations",
    "read_columns",
    "read_edges",
    "read_image",
    "read_labels",
    "read_mask",
    "read_positions",
    "read_sparse",
    "read_table",
]
