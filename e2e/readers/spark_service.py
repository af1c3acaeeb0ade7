"""Spark with one release of Hudi. Usage: spark_service.py PORT CLASSPATH"""

import os
import sys
from typing import Any

from pyspark.sql import SparkSession
from service import Table, serve, table

SETTINGS = {
    "spark.driver.extraClassPath": sys.argv[2],
    # Short runs never win back what the optimising compiler costs.
    "spark.driver.extraJavaOptions": "-XX:TieredStopAtLevel=1 -XX:+UseSerialGC -XX:ReservedCodeCacheSize=256m",
    "spark.driver.memory": "2g",
    "spark.local.dir": os.getcwd(),
    "spark.serializer": "org.apache.spark.serializer.KryoSerializer",
    "spark.sql.extensions": "org.apache.spark.sql.hudi.HoodieSparkSessionExtension",
    "spark.sql.catalog.spark_catalog": "org.apache.spark.sql.hudi.catalog.HoodieCatalog",
    "spark.sql.session.timeZone": "UTC",
    "spark.sql.shuffle.partitions": "2",
    "spark.ui.enabled": "false",
    "spark.hadoop.parquet.avro.write-old-list-structure": "false",  # or lists cannot hold nulls
    "spark.hadoop.fs.s3a.endpoint": os.environ["AWS_ENDPOINT_URL"],
    "spark.hadoop.fs.s3a.access.key": os.environ["AWS_ACCESS_KEY_ID"],
    "spark.hadoop.fs.s3a.secret.key": os.environ["AWS_SECRET_ACCESS_KEY"],
    "spark.hadoop.fs.s3a.path.style.access": "true",
    "spark.hadoop.fs.s3a.aws.credentials.provider": "org.apache.hadoop.fs.s3a.SimpleAWSCredentialsProvider",
}
# Hudi's timeline server would listen on every interface.
NO_TIMELINE_SERVER = "hoodie.embed.timeline.server"

spark = SparkSession.builder.master("local[2]").config(map=SETTINGS).getOrCreate()
spark.sparkContext.setLogLevel("ERROR")
spark.conf.set(NO_TIMELINE_SERVER, "false")


def hadoop_path(location: str) -> str:
    return location.replace("s3://", "s3a://", 1)


def read(location: str, where: str = "true", options: dict[str, str] | None = None, meta: bool = False) -> Table:
    frame = spark.read.format("hudi").options(**options or {}).load(hadoop_path(location)).where(where)
    types = {field.name: field.dataType.simpleString() for field in frame.schema}
    return table(types, (row.asDict(recursive=True) for row in frame.collect()), meta)


def write(location: str, query: str, options: dict[str, str]) -> None:
    writer = spark.sql(query).coalesce(1).write.format("hudi").mode("append")
    writer.options(**options).option(NO_TIMELINE_SERVER, "false").save(hadoop_path(location))


def sql(statements: list[str]) -> None:
    for statement in statements:
        spark.sql(statement).collect()


def archive(location: str) -> list[dict[str, Any]]:
    """Returns the completed instants that Hudi finds in a table's archive."""
    hudi = spark._jvm.org.apache.hudi
    storage = hudi.hadoop.fs.HadoopFSUtils.getStorageConfWithCopy(spark._jsc.hadoopConfiguration())
    client = hudi.common.table.HoodieTableMetaClient.builder().setConf(storage).setBasePath(hadoop_path(location))
    timeline = client.build().getArchivedTimeline()
    timeline.loadCompletedInstantDetailsInMemory()
    return [
        {
            "instant": instant.requestedTime() if "requestedTime" in dir(instant) else instant.getTimestamp(),
            "action": instant.getAction(),
            "details": bytes(timeline.getInstantDetails(instant).orElse(b"")).decode(errors="replace"),
        }
        for instant in timeline.filterCompletedInstants().getInstants()
    ]


serve(read, write, sql, archive)
