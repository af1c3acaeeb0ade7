"""Runs the queries on standard input over the tables in this folder, and writes each result as one batch."""

import json
import sys
from pathlib import Path

import duckdb
import pyarrow as pa

connection = duckdb.connect(config={"threads": 1, "autoinstall_known_extensions": False})
connection.execute("SET TimeZone = 'UTC'")
for path in Path().glob("*.table"):
    connection.from_arrow(pa.ipc.open_stream(path.read_bytes()).read_all()).create(path.stem)

for number, query in enumerate(json.load(sys.stdin)):
    try:
        result = pa.table(connection.sql(query))
    except duckdb.Error as error:
        sys.exit(f"{query}: {error}")
    with pa.ipc.new_stream(f"{number}.result", result.schema) as stream:
        stream.write_batch(
            pa.record_batch([column.combine_chunks() for column in result.columns], schema=result.schema)
        )
