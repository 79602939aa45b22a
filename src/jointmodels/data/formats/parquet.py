"""Parquet, through pyarrow."""

from pathlib import Path

import pandas as pd

from jointmodels.data.formats.contents import BYTES, CELLS, Contents, optional_reader


def read_parquet(path: Path) -> Contents:
    parquet = optional_reader("pyarrow.parquet", path)
    types = optional_reader("pyarrow.types", path)
    about = parquet.read_metadata(path)
    chunks = [about.row_group(i).column(j) for i in range(about.num_row_groups) for j in range(about.num_columns)]
    CELLS.check(path, max(about.num_rows * about.num_columns, sum(chunk.num_values for chunk in chunks)))
    BYTES.check(path, sum(chunk.total_uncompressed_size for chunk in chunks))
    # As dictionaries, text takes one copy of each value, however many rows repeat it.
    texts = [leaf.path for leaf in about.schema if leaf.physical_type == "BYTE_ARRAY"]
    with parquet.ParquetFile(path, read_dictionary=texts) as file:
        table = file.read()
    schema = parquet.read_schema(path)
    columns = []
    for stored, column in zip(schema, table.columns, strict=True):
        has_gaps = types.is_integer(stored.type) and column.null_count  # as floats, long ids would be rounded
        series = column.to_pandas(types_mapper=pd.ArrowDtype if has_gaps else None)
        # Polars stores a Categorical's labels as they first appear, which is no declared order.
        from_polars = any(key.startswith(b"_PL_CATEGORICAL") for key in stored.metadata or ())
        if types.is_dictionary(column.type) and (from_polars or not types.is_dictionary(stored.type)):
            series = series.astype(pd.CategoricalDtype(series.cat.categories.astype(object))).astype(object)
        columns.append(series.rename(stored.name))
    # Pandas stores an index of evenly spaced numbers as a range, and not as a column.
    for index in (schema.pandas_metadata or {}).get("index_columns", []):
        if isinstance(index, dict) and index["name"] not in (None, *schema.names):
            values = range(index["start"], index["stop"], index["step"])
            if len(values) == table.num_rows:  # Another program may have kept some of the rows.
                columns.append(pd.Series(values, name=index["name"]))
    return Contents(pd.concat(columns, axis="columns"), has_types=True)
