"""The contenders whose input comes through Kafka or HTTP, and the broker."""

import http.client
import os
import re
import signal
import subprocess
import tempfile
import time
import urllib.request
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from pathlib import Path

from contenders import Contender, Job, hudi_files
from measure import Cost
from store import free_address, tool

HTTP_CLIENTS, REQUEST_BYTES = 4, 16 << 20
BROKER = """
process.roles=broker,controller
node.id=1
listeners=PLAINTEXT://{address},CONTROLLER://{controller}
controller.quorum.voters=1@{controller}
controller.listener.names=CONTROLLER
offsets.topic.replication.factor=1
offsets.topic.num.partitions=1
group.initial.rebalance.delay.ms=0
log.dirs=data
"""


@contextmanager
def topic_of(source: Path, binaries: Path) -> Iterator[None]:
    """Runs a broker whose topic has each line of source, and names that in $TOPIC_URL."""
    address, java = free_address(), ["java", "-Xmx1g", "-cp", f"{tool('kafka')}/*"]
    with tempfile.TemporaryDirectory(prefix=".kafka-", dir=source.parent) as folder:
        Path(folder, "settings").write_text(BROKER.format(address=address, controller=free_address()))
        formatting = [*java, "kafka.tools.StorageTool", "format", "-c", "settings", "-t", "MDEyMzQ1Njc4OWFiY2RlZg"]
        subprocess.run(formatting, cwd=folder, check=True, capture_output=True)
        broker = subprocess.Popen([*java, "kafka.Kafka", "settings"], cwd=folder, stderr=subprocess.PIPE, text=True)
        with ThreadPoolExecutor(1) as reader:
            try:
                assert broker.stderr
                next(line for line in broker.stderr if "Kafka Server started" in line)
                reader.submit(broker.stderr.read)
                with source.open("rb") as lines:
                    subprocess.run([binaries / "producer", address, "events"], stdin=lines, check=True)
                os.environ["TOPIC_URL"] = f"kafka://{address}/events"
                yield
            finally:
                os.environ.pop("TOPIC_URL", None)
                broker.kill()
                broker.wait()


def time_service(command: Sequence[str | Path], work: Callable[[str], None]) -> Cost:
    """Measures a service from its start until work, which is given its address, returns."""
    address, start = free_address(), time.perf_counter()
    service = subprocess.Popen([*command, "--listen", address], stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    try:
        await_metric(address, "process_start_time_seconds", 1)
        work(address)
        wall = time.perf_counter() - start
    finally:
        os.kill(service.pid, signal.SIGKILL)
        _, service.returncode, usage = os.wait4(service.pid, 0)
    return Cost(wall, usage.ru_utime + usage.ru_stime, usage.ru_maxrss * 1024)


def await_metric(address: str, name: str, least: float) -> None:
    for attempt in range(5000):
        with suppress(OSError), urllib.request.urlopen(f"http://{address}/metrics") as metrics:
            if any(float(value) >= least for value in re.findall(rf"\n{name}\S* (\S+)", metrics.read().decode())):
                return
        time.sleep(min(0.002 * attempt, 0.05))
    raise RuntimeError(f"{name} did not reach {least}")


def consume(job: Job) -> Cost:
    with job.source.open("rb") as lines:
        rows = sum(1 for _ in lines)
    command = [str(job.binaries / "ingest"), "load", os.environ["TOPIC_URL"], job.target, f"--group={time.time_ns()}"]
    return time_service([*command, "--commit-every=1s"], lambda at: await_metric(at, "ingest_rows_total", rows))


def post_all(job: Job) -> Cost:
    cuts, table = [0], Path(job.target)
    with job.source.open("rb") as lines:
        while lines.seek(cuts[-1] + REQUEST_BYTES) and lines.readline():
            cuts.append(lines.tell())
    cuts.append(job.source.stat().st_size)

    def post(address: str, start: int, end: int) -> None:
        connection = http.client.HTTPConnection(address)
        connection.request("POST", f"/v1/tables/{table.name}/rows", headers={"Content-Length": str(end - start)})
        with job.source.open("rb") as body:
            connection.sock.sendfile(body, start, end - start)
        if (answer := connection.getresponse()).status != 200:
            raise RuntimeError(answer.read())

    def work(address: str) -> None:
        with ThreadPoolExecutor(HTTP_CLIENTS) as clients:
            list(clients.map(post, [address] * len(cuts), cuts, cuts[1:]))

    return time_service([job.binaries / "ingest", "serve", "--root", table.parent], work)


KAFKA = Contender("ingest from Kafka", consume, ours=True, files=hudi_files)
HTTP = Contender("ingest serve", post_all, ours=True, files=hudi_files)
