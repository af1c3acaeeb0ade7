"""The readers that need no JVM in this process. Usage: arrow_service.py PORT"""

import base64
import os
from pathlib import Path

import duckdb
import published
import pyarrow as pa
import trino_reader
from hudi import HudiTableBuilder
from pyarrow.fs import FileSelector, FileType, LocalFileSystem, S3FileSystem
from service import Table, serve, table

TYPE_NAMES = {
    "bool": "boolean",
    "large_string": "string",
    "string_view": "string",
    "large_binary": "binary",
    "binary_view": "binary",
    "int32": "int",
    "int64": "bigint",
    "date32[day]": "date",
    "timestamp[us]": "timestamp_ntz",
    "timestamp[us, tz=UTC]": "timestamp",
    "timestamp[us, tz=+00:00]": "timestamp",
}


def type_name(kind: pa.DataType) -> str:
    if pa.types.is_map(kind):
        return f"map<{type_name(kind.key_type)},{type_name(kind.item_type)}>"
    if pa.types.is_list(kind) or pa.types.is_large_list(kind):
        return f"array<{type_name(kind.value_type)}>"
    if pa.types.is_struct(kind):
        return "struct<" + ",".join(f"{field.name}:{type_name(field.type)}" for field in kind) + ">"
    if pa.types.is_decimal(kind):
        return f"decimal({kind.precision},{kind.scale})"
    return TYPE_NAMES.get(str(kind), str(kind))


def from_arrow(schema: pa.Schema, batches: list[pa.RecordBatch]) -> Table:
    rows = (row for batch in batches for row in batch.to_pylist(maps_as_pydicts="strict"))
    return table({field.name: type_name(field.type) for field in schema}, rows)


def ipc(stream: str) -> Table:
    """Reads the output of `ingest cat --format arrow`."""
    reader = pa.ipc.open_stream(base64.b64decode(stream))
    return from_arrow(reader.schema, list(reader))


def duck(query: str) -> Table:
    with duckdb.connect(config={"autoinstall_known_extensions": False}) as connection:
        connection.execute("SET TimeZone = 'UTC'")
        result = connection.execute(query).to_arrow_table()
    return from_arrow(result.schema, result.to_batches())


def hudi_rs(location: str) -> Table:
    options = published.storage_options(location) or {}
    hudi_table = HudiTableBuilder.from_base_uri(location).with_options(options).build()
    batches = hudi_table.read()
    return from_arrow(batches[0].schema if batches else hudi_table.get_schema(), batches)


def partitions(location: str) -> list[str]:
    """Lists every folder that holds a data file, whether or not a commit names it."""
    if location.startswith("s3://"):
        fs = S3FileSystem(endpoint_override=os.environ["AWS_ENDPOINT_URL"], region=os.environ["AWS_REGION"])
    else:
        fs = LocalFileSystem()
    base = location.removeprefix("s3://")
    files = [info.path for info in fs.get_file_info(FileSelector(base, recursive=True)) if info.type == FileType.File]
    folders = {Path(name).parent.relative_to(base).as_posix() for name in files if name.endswith(".parquet")}
    return sorted(folder for folder in folders if not folder.startswith((".", "_delta_log")))


def trino(location: str, types: dict[str, str], port: str, metastore: str, where: str = "true") -> Table:
    name = trino_reader.register(Path(metastore), location, types, partitions(location))
    return trino_reader.query(port, name, types, where)


def read_published(reader: str, location: str, where: str, version: int | None = None) -> Table:
    result = published.READERS[reader](location, where, version)
    return from_arrow(result.schema, result.to_batches())


serve(ipc, duck, hudi_rs, trino, read_published, published.versions, published.delta_append, trino_reader.in_catalog)
