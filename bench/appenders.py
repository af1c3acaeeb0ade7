"""The peers' writers for the commit-rate cases; ours is appender/main.go."""

import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

ROWS = 100


def rows(writer: int, batch: int) -> Any:
    import pyarrow as pa

    return pa.table({"writer": [writer] * ROWS, "batch": [batch] * ROWS, "n": list(range(ROWS))})


class Delta:
    """delta-rs, which commits by conditional put and retries after a conflict."""

    def __init__(self, location: str, scratch: Path) -> None:
        self.location = location

    def create(self) -> None:
        from deltalake import write_deltalake

        write_deltalake(self.location, rows(-1, 0))

    def appender(self) -> Callable[[Any], object]:
        from deltalake import DeltaTable, write_deltalake

        table = DeltaTable(self.location)
        return lambda batch: write_deltalake(table, batch, mode="append")

    def count(self) -> int:
        from deltalake import DeltaTable

        return int(DeltaTable(self.location).count())


class Iceberg:
    """PyIceberg, with a catalog in a local SQLite file, which the proxy does not slow."""

    def __init__(self, location: str, scratch: Path) -> None:
        self.location, self.database = location, scratch / "catalog.db"

    def catalog(self) -> Any:
        from pyiceberg.catalog.sql import SqlCatalog

        s3 = {"s3.endpoint": os.environ["AWS_ENDPOINT_URL"], "s3.region": os.environ["AWS_REGION"]}
        return SqlCatalog("bench", uri=f"sqlite:///{self.database}", warehouse=self.location, **s3)

    def create(self) -> None:
        catalog, first = self.catalog(), rows(-1, 0)
        catalog.create_namespace("bench")
        snappy = {"write.parquet.compression-codec": "snappy"}
        catalog.create_table("bench.appends", first.schema, properties=snappy).append(first)

    def appender(self) -> Callable[[Any], object]:
        table = self.catalog().load_table("bench.appends")
        return lambda batch: table.refresh().append(batch)

    def count(self) -> int:
        return int(self.catalog().load_table("bench.appends").current_snapshot().summary["total-records"])
