"""How each program does a job. All write Snappy Parquet, and have it on disk before the clock stops."""

import json
import os
import subprocess
import tempfile
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from datetime import date
from pathlib import Path
from typing import Any

from measure import Cost, fsync_tree, in_child, time_call, time_command
from store import tool

PIPELINES = Path(__file__).parent / "pipelines"


@dataclass(frozen=True)
class Job:
    binaries: Path  # the folder of our programs
    source: Path  # a file, or a folder of files
    lookup: Path | None
    target: str  # a folder, or an s3:// prefix
    pipeline: str  # the name of a file in pipelines/, and of the peers' queries that equal it
    partition_by: str | None
    key: str | None  # columns; rows with these keys are replaced if the target exists
    null: str | None  # the input's text for null

    @property
    def glob(self) -> str:
        return str(self.source / "*.csv" if self.source.is_dir() else self.source)

    @property
    def local(self) -> bool:
        return not self.target.startswith("s3://")


@dataclass(frozen=True)
class Contender:
    name: str
    run: Callable[[Job], Cost]
    ours: bool = False
    # The live files of a table. Without it, every Parquet file under the target counts.
    files: Callable[[Job], list[str]] | None = None
    # Makes the table that a case starts from. Without it, run does.
    prepare: Callable[[Job], object] | None = None


def load_command(job: Job) -> list[str | Path]:
    flags = {"--compression": "snappy", "--partition-by": job.partition_by, "--key": job.key, "--null": job.null}
    given = [f"{flag}={value}" for flag, value in flags.items() if value]
    return [job.binaries / "ingest", "load", job.glob, job.target, *given]


def ingest_load(job: Job) -> Cost:
    return time_command(load_command(job))


def ingest_on_one_core(job: Job, core: int = 0) -> Cost:
    return time_command(["taskset", "--cpu-list", str(sorted(os.sched_getaffinity(0))[core]), *load_command(job)])


def ingest_twice_at_once(job: Job) -> Cost:
    """Returns the cost of one of two loads that share only the machine, and so the most that a second core adds."""
    with tempfile.TemporaryDirectory(dir=Path(job.target).parent) as other, ThreadPoolExecutor() as pool:
        first, second = pool.map(ingest_on_one_core, [job, replace(job, target=other)], [0, -1])
    return Cost((first.wall + second.wall) / 4, (first.cpu + second.cpu) / 2, first.rss)


def ingest_append_each(job: Job) -> None:
    time_command([*load_command(job), "--commit-every=1B", "--services=off"])


def ingest_cluster(job: Job) -> Cost:
    return time_command([job.binaries / "ingest", "services", job.target, "--once"])


def hudi_files(job: Job) -> list[str]:
    return subprocess.check_output([job.binaries / "ingest", "files", job.target], text=True).splitlines()


def ingest_run(job: Job) -> Cost:
    variables = {"INPUT": job.glob, "TABLE": job.target} | ({"LOOKUP": str(job.lookup)} if job.lookup else {})
    settings = [f"--set={name}={value}" for name, value in variables.items()]
    return time_command([job.binaries / "ingest", "run", PIPELINES / f"{job.pipeline}.yaml", *settings])


def ingest_api(job: Job) -> Cost:
    return time_command([job.binaries / "apiload", job.glob, job.target])


QUERIES = {
    "load": "FROM {source}",
    "filter": "FROM {source} WHERE l_shipdate >= DATE '1995-01-01' AND l_quantity < 25",
    "lookup": "SELECT l.*, p_brand, p_retailprice FROM {source} l LEFT JOIN {lookup} ON l_partkey = p_partkey",
    "group-by": """
        SELECT l_partkey, count(*) AS lines, sum(l_quantity) AS quantity, max(l_shipdate) AS last_shipped
        FROM {source} GROUP BY l_partkey""",
    "sort": "FROM {source} ORDER BY l_shipdate, l_orderkey",
}


def quoted(text: object) -> str:
    return "'" + str(text).replace("'", "''") + "'"


def copy_statement(job: Job) -> str:
    source = f"read_csv({quoted(job.glob)}, nullstr = {quoted(job.null)})" if job.null else quoted(job.glob)
    query = QUERIES[job.pipeline].format(source=source, lookup=quoted(job.lookup))
    if job.partition_by:
        options = f"PARTITION_BY ({job.partition_by}), WRITE_PARTITION_COLUMNS true"
        return f"COPY ({query}) TO {quoted(job.target)} (FORMAT parquet, COMPRESSION snappy, {options})"
    return f"COPY ({query}) TO {quoted(job.target + '/out.parquet')} (FORMAT parquet, COMPRESSION snappy)"


def durably(job: Job, write: Callable[[], object]) -> Cost:
    def work() -> None:
        if job.local:
            Path(job.target).mkdir(exist_ok=True)
        write()
        if job.local:
            fsync_tree(Path(job.target), synced)

    synced = {path for path in Path(job.target).rglob("*") if path.is_file()}
    return time_call(work)


def duckdb_copy(job: Job) -> Cost:
    import duckdb

    connection = duckdb.connect()
    return durably(job, lambda: connection.execute(copy_statement(job)))


def duckdb_command(job: Job) -> Cost:
    import duckdb_cli

    # The package's launcher is a Python script, whose start DuckDB should not pay for.
    binary = Path(duckdb_cli.__file__).parent / "duckdb"
    Path(job.target).mkdir()
    cost = time_command([binary, "-c", copy_statement(job)])
    sync = time_call(lambda: fsync_tree(Path(job.target)))
    return Cost(cost.wall + sync.wall, cost.cpu + sync.cpu, cost.rss)


def polars_scan(job: Job) -> Any:
    """Returns the input, unread. Polars is given a CSV's types, since its search for dates is slow."""
    import polars as pl

    if job.source.suffix == ".jsonl":
        return pl.scan_ndjson(job.glob)
    if job.source.suffix == ".parquet":
        return pl.scan_parquet(job.glob)
    sample = next(job.source.iterdir()) if job.source.is_dir() else job.source
    schema = pl.scan_csv(sample, try_parse_dates=True, null_values=job.null).collect_schema()
    return pl.scan_csv(job.glob, schema=schema, null_values=job.null)


def polars_query(job: Job) -> Any:
    import polars as pl

    rows = polars_scan(job)
    match job.pipeline:
        case "filter":
            return rows.filter(pl.col("l_shipdate") >= date(1995, 1, 1), pl.col("l_quantity") < 25)
        case "lookup":
            parts = pl.scan_csv(job.lookup).select("p_partkey", "p_brand", "p_retailprice")
            return rows.join(parts, left_on="l_partkey", right_on="p_partkey", how="left")
        case "group-by":
            return rows.group_by("l_partkey").agg(
                lines=pl.len(), quantity=pl.sum("l_quantity"), last_shipped=pl.max("l_shipdate")
            )
        case "sort":
            return rows.sort("l_shipdate", "l_orderkey")
    return rows


def polars_sink(job: Job) -> Cost:
    import polars as pl

    out = pl.PartitionBy(job.target, key=job.partition_by) if job.partition_by else f"{job.target}/out.parquet"
    query = polars_query(job)
    return durably(job, lambda: query.sink_parquet(out, compression="snappy", mkdir=job.local))


def delta_write(job: Job) -> Cost:
    from deltalake import DeltaTable, write_deltalake

    # delta-rs reads no text itself; Polars is the fastest way to feed it.
    query = polars_query(job)
    if not job.key or not Path(job.target).exists():
        return durably(job, lambda: write_deltalake(job.target, query.collect(), partition_by=job.partition_by))
    same_key = " AND ".join(f"new.{column} = old.{column}" for column in job.key.split(","))

    def merge() -> None:
        merger = DeltaTable(job.target).merge(query.collect(), same_key, source_alias="new", target_alias="old")
        merger.when_matched_update_all().when_not_matched_insert_all().execute()

    return durably(job, merge)


def delta_append_each(job: Job) -> None:
    from deltalake import write_deltalake

    for source in sorted(job.source.iterdir()):
        rows = polars_scan(replace(job, source=source)).collect()
        write_deltalake(job.target, rows, partition_by=job.partition_by, mode="append")


def delta_optimize(job: Job) -> Cost:
    from deltalake import DeltaTable, WriterProperties

    snappy = WriterProperties(compression="SNAPPY")
    return durably(job, lambda: DeltaTable(job.target).optimize.compact(writer_properties=snappy))


def delta_files(job: Job) -> list[str]:
    from deltalake import DeltaTable

    return list(DeltaTable(job.target).file_uris())


def spark_write(job: Job) -> Cost:
    hudi = max(tool("jars").glob("hudi-*.jar"))
    script = [tool("spark") / "bin/python", Path(__file__).with_name("spark_job.py"), f"{hudi}:{tool('spark-kafka')}/*"]
    arguments = [job.glob, job.target, *([job.key] if job.key else [])]
    env = os.environ | {"JAVA_HOME": str(tool("java17") / "lib/jvm")}
    spark = subprocess.run([*map(str, script), *arguments], capture_output=True, text=True, env=env)
    if spark.returncode:
        raise RuntimeError(f"Spark failed:\n{spark.stderr}")
    return Cost(**json.loads(spark.stdout.splitlines()[-1]))


LOAD = Contender("ingest", ingest_load, ours=True, files=hudi_files)
ONE_CORE = Contender("ingest on one core", ingest_on_one_core, ours=True, files=hudi_files)
PAIR = replace(LOAD, name="each of two loads", run=ingest_twice_at_once)
CLUSTER = replace(LOAD, run=ingest_cluster, prepare=ingest_append_each)
RUN = Contender("ingest run", ingest_run, ours=True, files=hudi_files)
API = Contender("ingest Go API", ingest_api, ours=True, files=hudi_files)
POLARS = Contender("Polars", lambda job: in_child(polars_sink, job))
DUCKDB = Contender("DuckDB", lambda job: in_child(duckdb_copy, job))
DUCKDB_CLI = Contender("DuckDB CLI", duckdb_command)
DELTA = Contender("delta-rs", lambda job: in_child(delta_write, job), files=lambda job: in_child(delta_files, job))
OPTIMIZE = replace(
    DELTA, run=lambda job: in_child(delta_optimize, job), prepare=lambda job: in_child(delta_append_each, job)
)
SPARK = Contender("Spark with Hudi", spark_write, files=hudi_files)
