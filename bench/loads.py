"""The cases that turn files into a table, and how one is run and checked."""

import os
import shutil
import statistics
import subprocess
import sys
import uuid
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import inputs
from contenders import API, DELTA, DUCKDB, DUCKDB_CLI, LOAD, POLARS, RUN, Contender, Job
from measure import Cost, in_child
from store import filesystem


@dataclass(frozen=True)
class Case:
    title: str
    source: str
    goal: float  # times as fast as the fastest other contender
    contenders: Sequence[Contender] = (LOAD, POLARS, DUCKDB)  # the one being judged comes first
    pipeline: str = "load"
    lookup: str | None = None
    partition_by: str | None = None
    on_minio: bool = False
    checksum: str = "l_orderkey"  # an integer column of the output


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
}


@dataclass(frozen=True)
class Output:
    rows: int
    checksum: int
    files: int
    size: int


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
    return Output(len(column), int(pc.sum(column).as_py()), len(infos), sum(info.size for info in infos))


def remove(target: str) -> None:
    fs, folder = filesystem(target)
    fs.delete_dir(folder)


def run(case: Case, runs: int, binaries: Path, data: Path, lake: str) -> list[Result]:
    """Runs the contenders in turn, `runs` times over, after a round that warms caches and checks their outputs."""
    source = inputs.ensure(data, case.source)
    lookup = inputs.ensure(data, case.lookup) if case.lookup else None
    costs: dict[str, list[Cost]] = {contender.name: [] for contender in case.contenders}
    outputs: dict[str, Output] = {}
    for round_number in range(runs + 1):
        for contender in case.contenders:
            job = Job(binaries, source, lookup, f"{lake}/{uuid.uuid4().hex}", case.pipeline, case.partition_by)
            cost = contender.run(job)
            print(f"  {contender.name}: {cost.wall:.3f} s, {cost.cpu:.3f} s of CPU", file=sys.stderr)
            if round_number == 0:
                listing = [str(binaries / "ingest"), "files", job.target]
                files = subprocess.check_output(listing, text=True).splitlines() if contender.ours else None
                outputs[contender.name] = in_child(inspect_output, job.target, files, case.checksum)
            else:
                costs[contender.name].append(cost)
            if job.local:
                shutil.rmtree(job.target)
            else:
                in_child(remove, job.target)
            os.sync()  # the next contender's fsync should not pay for this deletion
        if len({(output.rows, output.checksum) for output in outputs.values()}) != 1:
            raise RuntimeError(f"{case.title}: the outputs differ: {outputs}")
    return [summarize(name, samples, outputs[name]) for name, samples in costs.items()]


def summarize(contender: str, costs: list[Cost], output: Output) -> Result:
    walls = [cost.wall for cost in costs]
    wall = statistics.median(walls)
    median = Cost(wall, statistics.median(c.cpu for c in costs), statistics.median_high(c.rss for c in costs))
    return Result(contender, median, (max(walls) - min(walls)) / wall, output)
