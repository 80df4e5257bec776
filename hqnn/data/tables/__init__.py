"""Tables as they are published: text, workbooks, Parquet files and DataFrames."""

from hqnn.data.tables.new_rows import read_samples
from hqnn.data.tables.reading import load

__all__ = ["load", "read_samples"]
