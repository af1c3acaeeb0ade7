"""Reads a Hudi table through Trino, whose connector needs the table and its partitions in a metastore."""

import json
import threading
import time
import uuid
from pathlib import Path
from typing import Any

import trino
from service import Table, table

HUDI_FORMAT = {
    "serde": "org.apache.hadoop.hive.ql.io.parquet.serde.ParquetHiveSerDe",
    "inputFormat": "org.apache.hudi.hadoop.HoodieParquetInputFormat",
    "outputFormat": "org.apache.hadoop.hive.ql.io.parquet.MapredParquetOutputFormat",
}
VERSION = {"writerVersion": "434-dirty"}
REGISTERING = threading.Lock()


def save(path: Path, entry: dict[str, Any]) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps(entry))


def register(metastore: Path, location: str, types: dict[str, str], partitions: list[str]) -> str:
    """Does the job of a Hive sync, for Trino's file metastore, and returns the table's name."""
    name = f"t{uuid.uuid4().hex}"
    url = location if location.startswith("s3://") else f"file://{location}"
    partition_by = [level.split("=")[0] for level in partitions[0].split("/")] if partitions else []
    columns = {name: {"name": name.lower(), "type": kind, "properties": {}} for name, kind in types.items()}
    data_columns = [columns[column] for column in types if column not in partition_by]
    common: dict[str, Any] = VERSION | {"parameters": {}, "serdeParameters": {}, "columnStatistics": {}}
    if not (metastore / ".default.trinoSchema").exists():
        save(metastore / f"{name}.partial", VERSION | {"parameters": {}})
        (metastore / f"{name}.partial").rename(metastore / ".default.trinoSchema")
    save(
        metastore / "default" / name / ".trinoSchema",
        common
        | {
            "tableType": "EXTERNAL_TABLE",
            "dataColumns": data_columns,
            "partitionColumns": [columns[column] for column in partition_by],
            "externalLocation": url,
            "originalStorageFormat": HUDI_FORMAT,
        },
    )
    for partition in partitions:
        entry = {"columns": data_columns, "storageFormat": "PARQUET", "externalLocation": f"{url}/{partition}"}
        save(metastore / "default" / name / partition / ".trinoSchema", common | entry)
    return name


def unwrap(value: Any) -> Any:
    match value:
        case trino.types.NamedRowTuple():
            return {name: unwrap(item) for name, item in zip(value._names, value, strict=True)}
        case list():
            return [unwrap(item) for item in value]
        case dict():
            return {key: unwrap(item) for key, item in value.items()}
    return value


def execute(port: str, catalog: str, statement: str) -> list[list[Any]]:
    deadline = time.monotonic() + 60
    with trino.dbapi.connect("127.0.0.1", int(port), "tester", catalog=catalog, schema="default") as connection:
        while True:
            try:
                return list(connection.cursor().execute(statement).fetchall())
            except trino.exceptions.TrinoQueryError as error:
                # A new server takes some seconds to find its own node.
                if error.error_name != "NO_NODES_AVAILABLE" or time.monotonic() > deadline:
                    raise
                time.sleep(0.5)


def query(port: str, name: str, types: dict[str, str], where: str, catalog: str = "hudi") -> Table:
    columns = ", ".join(f'"{column}"' for column in types)
    rows = execute(port, catalog, f"SELECT {columns} FROM {name} WHERE {where}")
    return table(types, (dict(zip(types, unwrap(row), strict=True)) for row in rows))


def in_catalog(port: str, catalog: str, name: str, types: dict[str, str], where: str, ddl: str = "") -> Table:
    """Reads a table that is in a catalog, or that a statement puts there."""
    if ddl:
        with REGISTERING:
            execute(port, catalog, "CREATE SCHEMA IF NOT EXISTS default")
            execute(port, catalog, ddl.strip().removesuffix(";"))
    return query(port, name, types, where, catalog)
