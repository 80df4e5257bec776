"""CSV and TSV tables, as spreadsheets save them."""

from hqnn.data.tables.reading import load, read_samples

__all__ = ["load", "read_samples"]
