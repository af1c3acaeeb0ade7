"""Commits per second of many writers that append to one table, on a store 20 ms away."""

import json
import logging
import multiprocessing
import os
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Sequence
from concurrent.futures import ProcessPoolExecutor
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from threading import Barrier

import store
from appenders import ROWS, Delta, Iceberg, rows
from measure import in_child


@dataclass(frozen=True)
class Case:
    writers: int
    goal: float
    programs: Sequence[str]  # the one being judged comes first
    seconds: int = 15


PEERS: dict[str, type[Delta | Iceberg]] = {"delta-rs": Delta, "PyIceberg": Iceberg}
LOCKED = "ingest, lock held"
CASES = {
    # Long enough for several rounds of services, which must keep up.
    "commits-32": Case(32, 12, ["ingest", *PEERS], seconds=90),
    "commits-1": Case(1, 1, ["ingest", *PEERS]),
    "commits-locked": Case(4, 0.91, [LOCKED, "ingest"]),
}
TABLE = f"{store.LAKE}/appends"


@dataclass(frozen=True)
class Tally:
    """One writer's appends."""

    in_time: int  # acknowledged before the end of the run
    acknowledged: int
    failed: int = 0  # an append of ours that fails ends the benchmark


@dataclass(frozen=True)
class Result:
    program: str
    rate: float
    failed: int
    backlog: str = ""


def run(case: Case, programs: Sequence[str], seconds: int, binaries: Path, data: Path) -> list[Result]:
    results = []
    for program in programs:
        with tempfile.TemporaryDirectory(prefix=".output-", dir=data) as scratch, store.minio(Path(scratch)):
            address, direct = store.free_address(), os.environ["AWS_ENDPOINT_URL"]
            with store.endpoint([binaries / "delayproxy", "-listen", address, "-delay", "20ms", direct], address):
                if program in PEERS:
                    results.append(run_peer(program, case.writers, seconds, Path(scratch)))
                else:
                    results.append(run_ingest(program, case.writers, seconds, binaries))
        print(f"  {results[-1]}", file=sys.stderr)
    return results


def checked(program: str, tallies: Sequence[Tally], seconds: int, stored_rows: int, backlog: str = "") -> Result:
    acknowledged, failed = sum(t.acknowledged for t in tallies), sum(t.failed for t in tallies)
    if stored_rows != acknowledged * ROWS:
        raise RuntimeError(f"{program}: {acknowledged} appends of {ROWS} rows left {stored_rows} rows")
    return Result(program, sum(t.in_time for t in tallies) / seconds, failed, backlog)


def lock_is_held() -> bool:
    fs, table = store.filesystem(TABLE)
    try:
        lock = json.load(fs.open_input_stream(f"{table}/.hoodie/.locks/table_lock.json"))
    except FileNotFoundError:
        return False
    return not lock["expired"] and lock["validUntil"] > time.time() * 1000


def stop_with_lock(command: list[str]) -> int:
    """Starts an upsert, stops it once it holds the table's lock, and returns its process id."""
    lock_is_held()  # the first look is slow
    upsert = subprocess.Popen(command, stdin=subprocess.PIPE)
    assert upsert.stdin
    upsert.stdin.write(b"writer,batch,n\n-1,0,0\n")
    upsert.stdin.close()
    while not lock_is_held():
        if upsert.poll() is not None:
            raise RuntimeError("the upsert ended before it could be stopped")
    upsert.send_signal(signal.SIGSTOP)
    return upsert.pid


def run_ingest(program: str, writers: int, seconds: int, binaries: Path) -> Result:
    def ingest(*arguments: str) -> str:
        return subprocess.check_output([binaries / "ingest", *arguments], text=True)

    # A short retention gives cleaning and archival work to do within the run.
    keyed = ["--schema=writer bigint, batch bigint, n bigint", "--key=writer,batch,n", "writer-timeout=1h"]
    ingest("create", TABLE, "retention=2s", *(keyed if program == LOCKED else []))
    with ExitStack() as running:
        if program == LOCKED:
            holder = in_child(stop_with_lock, [str(binaries / "ingest"), "load", "-", TABLE])
            running.callback(os.kill, holder, signal.SIGKILL)
        processes = []
        for writer in range(writers):
            command = [str(binaries / "appender"), f"-writer={writer}", f"-rows={ROWS}", f"-for={seconds}s", TABLE]
            process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
            processes.append(running.enter_context(process))
            running.callback(process.kill)
        for process in processes:
            assert process.stdout
            process.stdout.readline()
        for process in processes:
            assert process.stdin
            process.stdin.close()
        start, statuses = time.monotonic(), []
        for third in (1, 2, 3):
            time.sleep(max(0, start + seconds * third / 3 - time.monotonic()))
            statuses.append(json.loads(ingest("status", TABLE, "--json")))
        tallies = [Tally(**json.load(process.stdout)) for process in processes if process.stdout]
        if program == LOCKED and not in_child(lock_is_held):
            raise RuntimeError("the upsert let go of the lock")
    files = ", ".join(f"{status['files']:,}" for status in statuses)
    instants = ", ".join(f"{status['services']['active_instants']:,}" for status in statuses)
    backlog = (
        f"{sum(t.acknowledged for t in tallies):,} commits in {seconds} s."
        f" After each third of that time, live data files: {files}; active instants: {instants}."
    )
    return checked(program, tallies, seconds, int(ingest("cat", TABLE, "--count")), backlog)


def run_peer(program: str, writers: int, seconds: int, scratch: Path) -> Result:
    peer, context = PEERS[program](TABLE, scratch), multiprocessing.get_context("spawn")
    in_child(peer.create)
    with context.Manager() as manager, ProcessPoolExecutor(writers, context) as pool:
        start = manager.Barrier(writers, timeout=300)
        futures = [pool.submit(append_for, peer, writer, seconds, start) for writer in range(writers)]
        tallies = [future.result() for future in futures]
    return checked(program, tallies, seconds, in_child(peer.count) - ROWS)


def append_for(peer: Delta | Iceberg, writer: int, seconds: int, start: Barrier) -> Tally:
    logging.disable(logging.WARNING)  # PyIceberg warns of every retry
    append = peer.appender()
    rows(writer, 0)
    start.wait()
    in_time, acknowledged, failed, end = 0, 0, 0, time.monotonic() + seconds
    while time.monotonic() < end:
        try:
            append(rows(writer, acknowledged))
        except Exception:  # each peer has errors of its own for a commit that lost too many races
            failed += 1
        else:
            acknowledged += 1
            in_time += time.monotonic() < end
    return Tally(in_time, acknowledged, failed)
