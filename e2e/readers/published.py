"""Readers of a table as Iceberg or Delta. Each takes a location, an SQL condition and a version or None."""

import os
from collections.abc import Callable

import polars as pl
import pyarrow as pa
from deltalake import DeltaTable, QueryBuilder, write_deltalake
from pyiceberg.catalog.rest import RestCatalog
from pyiceberg.table import StaticTable
from pyiceberg.table import Table as IcebergTable


def storage_options(location: str) -> dict[str, str] | None:
    if not location.startswith("s3://"):
        return None
    names = ("AWS_ENDPOINT_URL", "AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY", "AWS_REGION")
    return {name.lower(): os.environ[name] for name in names} | {"aws_allow_http": "true"}


def iceberg_table(location: str) -> IcebergTable:
    """Opens a folder, or URL?table=NAME of a REST catalog."""
    if location.startswith("http://"):
        uri, name = location.split("?table=")
        return RestCatalog("test", uri=uri).load_table(name)
    properties = {
        "s3.endpoint": os.environ["AWS_ENDPOINT_URL"],
        "s3.access-key-id": os.environ["AWS_ACCESS_KEY_ID"],
        "s3.secret-access-key": os.environ["AWS_SECRET_ACCESS_KEY"],
        "s3.region": os.environ["AWS_REGION"],
        "s3.resolve-region": "false",
    }
    return StaticTable.from_metadata(location, properties)


def delta_table(location: str, version: int | None = None) -> DeltaTable:
    return DeltaTable(location, version=version, storage_options=storage_options(location))


def pyiceberg(location: str, where: str, version: int | None) -> pa.Table:
    return iceberg_table(location).scan(row_filter=where, snapshot_id=version).to_arrow()


def delta_rs(location: str, where: str, version: int | None) -> pa.Table:
    query = QueryBuilder().register("t", delta_table(location, version))
    return pa.table(query.execute(f"SELECT * FROM t WHERE {where}").read_all())


def polars_iceberg(location: str, where: str, version: int | None) -> pa.Table:
    scan = pl.scan_iceberg(iceberg_table(location), snapshot_id=version, storage_options=storage_options(location))
    return scan.filter(pl.sql_expr(where)).collect().to_arrow()


def polars_delta(location: str, where: str, version: int | None) -> pa.Table:
    scan = pl.scan_delta(location, version=version, storage_options=storage_options(location))
    return scan.filter(pl.sql_expr(where)).collect().to_arrow()


def polars_delta_pyarrow(location: str, where: str, version: int | None) -> pa.Table:
    scan = pl.scan_delta(location, version=version, storage_options=storage_options(location), use_pyarrow=True)
    return scan.filter(pl.sql_expr(where)).collect().to_arrow()


READERS: dict[str, Callable[[str, str, int | None], pa.Table]] = {
    "pyiceberg": pyiceberg,
    "delta-rs": delta_rs,
    "polars-iceberg": polars_iceberg,
    "polars-delta": polars_delta,
    "polars-delta-pyarrow": polars_delta_pyarrow,
}


def versions(reader: str, location: str) -> list[dict[str, object]]:
    """Lists the snapshots or versions, oldest first."""
    if reader == "pyiceberg":
        snapshots = iceberg_table(location).snapshots()
        return [{"id": s.snapshot_id, "operation": s.summary.operation.value} for s in snapshots]
    history = list(delta_table(location).history())
    return [{"id": entry["version"], "operation": entry["operation"]} for entry in reversed(history)]


def delta_append(location: str) -> None:
    """Writes the table's rows to it again."""
    rows = delta_rs(location, "true", None)
    write_deltalake(delta_table(location), rows, mode="append")
