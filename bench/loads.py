"""The cases that turn files into a table, and how one is run and checked."""

import os
import shutil
import statistics
import sys
import tempfile
import time
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import inputs
from contenders import (
    API,
    CLUSTER,
    DELTA,
    DUCKDB,
    DUCKDB_CLI,
    LOAD,
    ONE_CORE,
    OPTIMIZE,
    PAIR,
    POLARS,
    RUN,
    SPARK,
    Contender,
    Job,
)
from measure import Cost, in_child, time_call
from store import filesystem
from streams import HTTP, KAFKA

# Such outputs stay until their case ends: ext4 without a journal is slow to create files right after many were deleted.
MANY_FILES = 100
# A quick case runs for so long, since three runs say little on a shared machine.
QUICK_SECONDS = 30
MOST_QUICK_RUNS = 15


@dataclass(frozen=True)
class Case:
    title: str
    source: str
    goal: float  # times as fast as the fastest other contender
    contenders: Sequence[Contender] = (LOAD, POLARS, DUCKDB)  # the one being judged comes first
    pipeline: str = "load"
    lookup: str | None = None
    partition_by: str | None = None
    key: str | None = None
    null: str | None = None
    stored: str | None = None  # an input that each program loads first, off the clock
    on_minio: bool = False
    through_kafka: bool = False
    checksum: str = "l_orderkey"  # an integer column of the output


def upsert(percent: int, goal: float, peer: Contender) -> Case:
    title, changes = f"Upsert {percent}% of lineitem", f"changes-{percent}.csv"
    key = "l_orderkey,l_linenumber"
    return Case(title, changes, goal, (LOAD, peer), key=key, stored="lineitem.csv", checksum="l_quantity")


PIPELINE = (RUN, POLARS, DUCKDB)
CASES = {
    "csv": Case("CSV, lineitem SF1", "lineitem.csv", 3.5),
    "jsonl": Case("JSON Lines, 3M lineitem rows", "lineitem.jsonl", 4.5),
    "filter": Case("Filter", "lineitem.csv", 2, PIPELINE, "filter"),
    "lookup": Case("Lookup in 200,000 parts", "lineitem.csv", 2, PIPELINE, "lookup", "part.csv", checksum="l_partkey"),
    "group-by": Case("Group by, 200,000 groups", "lineitem.csv", 2, PIPELINE, "group-by", checksum="quantity"),
    "sort": Case("Sort", "lineitem.csv", 2, PIPELINE, "sort"),
    "pipeline-file": Case("A load as a pipeline file", "lineitem.csv", 0.91, (RUN, LOAD)),
    "api": Case("A load through the Go API", "lineitem.csv", 0.91, (API, LOAD)),
    "messy-csv": Case("Messy CSV", "messy.csv", 2.5),
    "messy-jsonl": Case("Messy JSON Lines", "messy.jsonl", 3.5),
    "nested": Case("Nested 1 KB events", "nested.jsonl", 2),
    "parquet": Case("Parquet", "lineitem.parquet", 3),
    "gzip": Case("gzip CSV, 2M rows", "lineitem.csv.gz", 2),
    "small-files": Case("10,000 files of 100 rows", "small-files.csv", 2),
    "wide": Case("500 columns", "wide.csv", 2),
    "long-text": Case("Long quoted text", "long-text.csv", 2),
    "partitions-7": Case("7 partitions", "lineitem.csv", 2, partition_by="l_shipmode"),
    "partitions-2526": Case("2,526 partitions", "lineitem.csv", 5, partition_by="l_shipdate"),
    "minio": Case("CSV into MinIO", "lineitem.csv", 2, (LOAD, POLARS, DELTA), on_minio=True),
    "tiny": Case("100 rows, process start to commit", "tiny.csv", 2, (LOAD, DUCKDB_CLI)),
    "cluster": Case(
        "Clustering 2,000 files", "batches.csv", 2, (CLUSTER, OPTIMIZE), partition_by="bucket", stored="batches.csv"
    ),
    "cores": Case("All cores against one", "lineitem.csv", 1.8, (LOAD, ONE_CORE)),
    "cores-apart": Case("Two one-core loads at once, against one", "lineitem.csv", 1.8, (PAIR, ONE_CORE)),
    "csv-10x": Case("CSV, ten times the input", "lineitem-10x.csv", 3.5, (LOAD, POLARS)),
    "flights": Case("Real flights, 31 MB", "flights.csv", 2, null="NA", checksum="distance"),
    "orders": Case("TPC-H orders, CSV", "orders.csv", 2, checksum="o_orderkey"),
    "customers": Case("TPC-H customers, JSON Lines", "customer.jsonl", 2, checksum="c_custkey"),
    "upsert-1": upsert(1, 2, DELTA),
    "upsert-20": upsert(20, 2, DELTA),
    "http": Case("1 KB events over HTTP", "events.jsonl", 0.67, (HTTP, LOAD)),
    "http-flat": Case("Flat JSON Lines over HTTP", "lineitem.jsonl", 0.67, (HTTP, LOAD)),
    "kafka": Case("1 KB events from Kafka", "events.jsonl", 1, (KAFKA,), through_kafka=True),
    "spark-kafka": Case("1 KB events from Kafka", "events.jsonl", 2, (KAFKA, SPARK), through_kafka=True),
    "spark-csv": Case("CSV, lineitem SF1", "lineitem.csv", 10, (LOAD, SPARK)),
    "spark-upsert-1": upsert(1, 5, SPARK),
    "spark-upsert-20": upsert(20, 5, SPARK),
}


@dataclass(frozen=True)
class Output:
    rows: int
    checksum: int
    files: int
    size: int
    scan: float | None  # seconds that DuckDB takes to read every value


@dataclass(frozen=True)
class Result:
    contender: str
    cost: Cost  # medians
    spread: float  # the range of the wall times, as a share of their median
    output: Output


def inspect_output(target: str, files: list[str] | None, checksum: str) -> Output:
    """Reads an output with pyarrow: the given files, or all Parquet files under target."""
    import pyarrow.compute as pc
    import pyarrow.dataset as ds
    from pyarrow.fs import FileSelector

    fs, folder = filesystem(target)
    if files is None:
        infos = [info for info in fs.get_file_info(FileSelector(folder, recursive=True)) if info.extension == "parquet"]
    else:
        infos = fs.get_file_info([name.removeprefix("s3://") for name in files])
    column = ds.dataset([info.path for info in infos], filesystem=fs).to_table(columns=[checksum])[checksum]
    scan = None if target.startswith("s3://") else time_scan([info.path for info in infos])
    return Output(len(column), int(pc.sum(column).as_py()), len(infos), sum(info.size for info in infos), scan)


def time_scan(files: list[str]) -> float:
    import duckdb

    query = "SELECT max(hash(COLUMNS(lambda name: name NOT LIKE '_hoodie_%'))) FROM read_parquet(?)"
    return min(time_call(lambda: duckdb.execute(query, [files]).fetchall()).wall for _ in range(3))


def remove(target: str) -> None:
    fs, folder = filesystem(target)
    fs.delete_dir(folder)


def run(case: Case, runs: int, binaries: Path, data: Path, lake: str) -> list[Result]:
    """Runs the contenders in turn, at least `runs` times over, and checks the outputs of the first round."""
    source = inputs.ensure(data, case.source)
    lookup = inputs.ensure(data, case.lookup) if case.lookup else None
    job = Job(binaries, source, lookup, f"{lake}/table", case.pipeline, case.partition_by, case.key, case.null)
    if case.stored:
        for contender in case.contenders:
            (contender.prepare or contender.run)(replace(job, source=inputs.ensure(data, case.stored)))
            Path(job.target).rename(Path(lake, contender.name))

    costs: dict[str, list[Cost]] = {contender.name: [] for contender in case.contenders}
    outputs: dict[str, Output] = {}
    enough = time.monotonic() + QUICK_SECONDS
    for turn in range(max(runs, MOST_QUICK_RUNS)):
        if turn >= runs and time.monotonic() > enough:
            break
        for contender in case.contenders[:: -1 if turn % 2 else 1]:
            if case.stored:
                shutil.copytree(Path(lake, contender.name), job.target)
            warm(source)
            os.sync()  # no program's fsync should pay for what came before
            cost = contender.run(job)
            costs[contender.name].append(cost)
            print(f"  {contender.name}: {cost.wall:.3f} s, {cost.cpu:.3f} s of CPU", file=sys.stderr)
            if contender.name not in outputs:
                files = contender.files(job) if contender.files else None
                outputs[contender.name] = in_child(inspect_output, job.target, files, case.checksum)
            if job.local and outputs[contender.name].files > MANY_FILES:
                Path(job.target).rename(Path(tempfile.mkdtemp(dir=lake), "kept"))
            elif job.local:
                shutil.rmtree(job.target)
            else:
                in_child(remove, job.target)
        if len({(output.rows, output.checksum) for output in outputs.values()}) != 1:
            raise RuntimeError(f"{case.title}: the outputs differ: {outputs}")
    return [summarize(name, samples, outputs[name]) for name, samples in costs.items()]


def warm(source: Path) -> None:
    """Brings an input into the page cache."""
    for path in source.iterdir() if source.is_dir() else [source]:
        with path.open("rb") as file, open(os.devnull, "wb") as nowhere:
            shutil.copyfileobj(file, nowhere, 1 << 20)


def summarize(contender: str, costs: list[Cost], output: Output) -> Result:
    walls = [cost.wall for cost in costs]
    wall = statistics.median(walls)
    median = Cost(wall, statistics.median(c.cpu for c in costs), statistics.median_high(c.rss for c in costs))
    return Result(contender, median, (max(walls) - min(walls)) / wall, output)
