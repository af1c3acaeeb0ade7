"""Times one write by Spark with Hudi, after a small one has warmed the JVM, and prints the cost as JSON.

Usage: spark_job.py CLASSPATH FILE TABLE [KEY]. With a key, a table that exists is upserted into.
With $TOPIC_URL, the lines of FILE are streamed from that topic.
"""

import json
import os
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

from measure import fsync_tree, peak_rss
from pyspark.sql import SparkSession, functions

jar, source, target, *key = sys.argv[1:]
topic_url = os.environ.get("TOPIC_URL")
os.environ["SPARK_LOCAL_IP"] = "127.0.0.1"
settings = {
    "spark.driver.extraClassPath": jar,
    "spark.driver.memory": "8g",
    "spark.serializer": "org.apache.spark.serializer.KryoSerializer",
    "spark.sql.shuffle.partitions": str(2 * len(os.sched_getaffinity(0))),
    "spark.ui.enabled": "false",
}
spark = SparkSession.builder.master("local[*]").config(map=settings).getOrCreate()
jvm = spark._jvm.ProcessHandle.current()


def write(rows: Any, table: str) -> None:
    options = {
        "hoodie.table.name": "bench",
        "hoodie.datasource.write.operation": "upsert" if Path(table).exists() else "bulk_insert",
        "hoodie.parquet.compression.codec": "snappy",
        "hoodie.metadata.enable": "false",
        "hoodie.embed.timeline.server": "false",
    } | ({"hoodie.datasource.write.recordkey.field": key[0]} if key else {})
    if rows.isStreaming:
        stream = rows.writeStream.format("hudi").options(**options, checkpointLocation=f"{table}/.checkpoint")
        stream.trigger(availableNow=True).start(table).awaitTermination()
    else:
        rows.write.format("hudi").options(**options).mode("append").save(table)


def read(schema: Any) -> Any:
    if not topic_url:
        return spark.read.csv(source, header=True, schema=schema)
    broker, topic = topic_url.removeprefix("kafka://").split("/")
    options = {"kafka.bootstrap.servers": broker, "subscribe": topic, "startingOffsets": "earliest"}
    records = spark.readStream.format("kafka").options(**options).load()
    return records.select(functions.from_json(records.value.cast("string"), schema).alias("row")).select("row.*")


def cpu_seconds() -> float:
    user, system = Path(f"/proc/{jvm.pid()}/stat").read_text().split()[13:15]
    return (int(user) + int(system)) / os.sysconf("SC_CLK_TCK")


with tempfile.TemporaryDirectory() as scratch, open(source) as lines:
    Path(scratch, "sample").write_text("".join(lines.readlines(1 << 20)))
    sample = spark.read.load(f"{scratch}/sample", "json" if topic_url else "csv", header=True, inferSchema=True)
    for _ in range(1 + len(key)):
        write(sample, f"{scratch}/table")

wall, cpu = time.perf_counter(), cpu_seconds()
write(read(sample.schema), target)
fsync_tree(Path(target))
print(json.dumps({"wall": time.perf_counter() - wall, "cpu": cpu_seconds() - cpu, "rss": peak_rss(jvm.pid())}))
