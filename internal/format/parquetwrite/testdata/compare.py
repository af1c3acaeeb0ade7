"""Checks that pyarrow and DuckDB read each N.parquet in a folder as the rows of N.arrow."""

import pathlib
import sys

import duckdb
import pyarrow as pa
import pyarrow.parquet as pq

files = sorted(pathlib.Path(sys.argv[1]).glob("*.parquet"))
for file in files:
    want = pa.ipc.open_stream(file.with_suffix(".arrow").read_bytes()).read_all()
    assert pq.read_table(file).equals(want), f"pyarrow differs on {file.name}"
    got = pa.table(duckdb.read_parquet(str(file)).arrow()).cast(want.schema)
    assert got.equals(want), f"DuckDB differs on {file.name}"
print(len(files), "files agree")
