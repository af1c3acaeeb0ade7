"""Writes Parquet and Arrow files as other tools do, each beside the rows that pyarrow reads from it.

Usage: samples.py FOLDER [PARQUET_FILE...]. The rows of NAME go to NAME.expected, as an Arrow stream.
"""

import datetime
import decimal
import pathlib
import random
import sys
from collections.abc import Callable
from typing import Any

import duckdb
import polars
import pyarrow
import pyarrow.feather
import pyarrow.parquet

ROWS = 9000  # more than one batch
rng = random.Random(7)


def sometimes(value: Any) -> Any:
    return None if rng.random() < 0.2 else value


def several(make: Callable[[], Any]) -> list[Any]:
    return [sometimes(make()) for _ in range(rng.choice([0, 1, 2, 5]))]


def word() -> str:
    return rng.choice(["", "a", "größe", "名前", "x" * 70]) + str(rng.randrange(3000))


def number(digits: int, scale: int) -> decimal.Decimal:
    return decimal.Decimal(f"{rng.randrange(1 - 10**digits, 10**digits)}e-{scale}")


def point() -> dict[str, Any]:
    return {"x": sometimes(rng.randrange(9)), "tags": sometimes(several(word))}


def make_table() -> pyarrow.Table:
    point_type = pyarrow.struct([("x", pyarrow.int64()), ("tags", pyarrow.list_(pyarrow.string()))])
    columns: dict[str, tuple[Any, Callable[[], Any]]] = {
        "flag": (pyarrow.bool_(), lambda: rng.random() < 0.5),
        "tiny": (pyarrow.int8(), lambda: rng.randrange(-128, 128)),
        "int": (pyarrow.int32(), lambda: rng.randrange(-(2**31), 2**31)),
        "long": (pyarrow.int64(), lambda: rng.randrange(-(2**63), 2**63)),
        "unsigned": (pyarrow.uint32(), lambda: rng.randrange(2**32)),
        "huge": (pyarrow.uint64(), lambda: rng.randrange(2**64)),
        "single": (pyarrow.float32(), rng.random),
        "double": (pyarrow.float64(), lambda: rng.choice([rng.random(), 2.5])),
        "cents": (pyarrow.decimal128(9, 2), lambda: number(9, 2)),
        "money": (pyarrow.decimal128(18, 4), lambda: number(18, 4)),
        "wide": (pyarrow.decimal128(38, 9), lambda: number(38, 9)),
        "text": (pyarrow.string(), word),
        "code": (pyarrow.string(), lambda: rng.choice(["A", "B", ""])),
        "fixed": (pyarrow.binary(3), lambda: rng.randbytes(3)),
        "day": (pyarrow.date32(), lambda: rng.randrange(-30000, 30000)),
        "clock": (pyarrow.time64("us"), lambda: datetime.time(8, rng.randrange(60), 1, 500)),
        "millis": (pyarrow.timestamp("ms", "UTC"), lambda: rng.randrange(-(2**40), 2**41)),
        "nanos": (pyarrow.timestamp("ns", "UTC"), lambda: rng.randrange(-(2**60), 2**60)),
        "lists": (pyarrow.list_(pyarrow.list_(pyarrow.int32())), lambda: several(lambda: several(lambda: 4))),
        "point": (point_type, point),
        "points": (pyarrow.list_(point_type), lambda: several(point)),
        "lookup": (
            pyarrow.map_(pyarrow.string(), point_type),
            lambda: [(k, sometimes(point())) for k in "ab"[: rng.randrange(3)]],
        ),
    }
    table = pyarrow.table(
        {name: pyarrow.array([sometimes(make()) for _ in range(ROWS)], kind) for name, (kind, make) in columns.items()}
    )
    table = table.append_column("late_null", pyarrow.array([None if i > 8500 else i // 100 for i in range(ROWS)]))
    table = table.append_column("all_null", pyarrow.nulls(ROWS, pyarrow.int32()))
    return table.append_column(pyarrow.field("required", pyarrow.int64(), nullable=False), pyarrow.array(range(ROWS)))


def expect(path: pathlib.Path, table: pyarrow.Table) -> None:
    with pyarrow.ipc.new_stream(f"{path}.expected", table.schema) as stream:
        stream.write_table(table)


def write_parquet(folder: pathlib.Path, table: pyarrow.Table) -> None:
    delta = {
        "int": "DELTA_BINARY_PACKED",
        "long": "DELTA_BINARY_PACKED",
        "text": "DELTA_BYTE_ARRAY",
        "fixed": "DELTA_BYTE_ARRAY",
    }
    split = {name: "BYTE_STREAM_SPLIT" for name in ["single", "double", "int", "long", "wide"]}
    variants: dict[str, dict[str, Any]] = {
        "default": {},
        "small_pages": {
            "data_page_size": 300,
            "write_batch_size": 37,
            "dictionary_pagesize_limit": 2000,
            "compression": "none",
        },
        "delta": {
            "data_page_version": "2.0",
            "use_dictionary": False,
            "column_encoding": delta | {"code": "DELTA_LENGTH_BYTE_ARRAY"},
            "compression": "zstd",
        },
        "split": {"use_dictionary": False, "column_encoding": split, "compression": "lz4", "row_group_size": 700},
        "old": {"use_deprecated_int96_timestamps": True, "use_compliant_nested_type": False, "compression": "gzip"},
        "checked": {
            "write_page_checksum": True,
            "store_decimal_as_integer": True,
            "compression": "brotli",
            "compression_level": 1,
        },
    }
    for name, options in variants.items():
        pyarrow.parquet.write_table(table, folder / f"{name}.parquet", **options)
        expect(folder / f"{name}.parquet", table)
    duckdb.from_arrow(table).write_parquet(str(folder / "duckdb.parquet"))
    polars.DataFrame(table).write_parquet(folder / "polars.parquet")
    for name in ["duckdb", "polars"]:
        expect(folder / f"{name}.parquet", pyarrow.parquet.read_table(folder / f"{name}.parquet"))


def write_arrow(folder: pathlib.Path, table: pyarrow.Table) -> None:
    table = table.select(["flag", "huge", "wide", "text", "code", "nanos", "lists", "points"])
    pyarrow.feather.write_feather(table, folder / "feather.arrow", compression="lz4", chunksize=4000)
    frame = polars.DataFrame(table).with_columns(polars.col("code").cast(polars.Categorical))
    frame.write_ipc(folder / "polars.arrow", compression="zstd")
    frame.write_ipc_stream(folder / "polars_stream.arrow")
    for name in ["feather", "polars", "polars_stream"]:
        expect(folder / f"{name}.arrow", table)


def main(folder: pathlib.Path, given: list[pathlib.Path]) -> None:
    for path in given:
        expect(folder / path.name, pyarrow.parquet.read_table(path, coerce_int96_timestamp_unit="us"))
    if not given:
        table = make_table()
        write_parquet(folder, table)
        write_arrow(folder, table)


main(pathlib.Path(sys.argv[1]), [pathlib.Path(path) for path in sys.argv[2:]])
