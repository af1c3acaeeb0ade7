"""What the reader services share: one form for rows and types, and a loopback server.

A table is returned as {"types": {column: type}, "rows": [{column: value}]}. Types are written as in Spark SQL.
A row leaves out its null columns, and Hudi's meta columns unless they were asked for.
"""

import datetime
import decimal
import json
import math
import sys
import traceback
from collections.abc import Callable, Iterable, Mapping
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any

Table = dict[str, Any]


def plain(value: Any) -> Any:
    """Returns a value as JSON can hold it, exactly."""
    match value:
        case dict():
            return {key: plain(item) for key, item in value.items()}
        case list():
            return [plain(item) for item in value]
        case bytes() | bytearray():
            return value.hex()
        case decimal.Decimal():
            # The type gives the scale. PySpark pads small values with zeros.
            digits = format(value, "f")
            return digits.rstrip("0").rstrip(".") if "." in digits else digits
        case datetime.datetime():
            utc = value.astimezone(datetime.UTC).replace(tzinfo=None) if value.tzinfo else value
            return utc.isoformat(" ")
        case datetime.date():
            return value.isoformat()
        case float() if not math.isfinite(value):
            return str(value)
    return value


def table(types: Mapping[str, str], rows: Iterable[Mapping[str, Any]], meta: bool = False) -> Table:
    shown = {name: kind for name, kind in types.items() if meta or not name.startswith("_hoodie_")}
    return {
        "types": shown,
        "rows": [{name: plain(row[name]) for name in shown if row[name] is not None} for row in rows],
    }


def serve(*operations: Callable[..., object]) -> None:
    """Answers POST /OPERATION, whose body holds the arguments, on the port given on the command line."""
    by_path = {f"/{operation.__name__}": operation for operation in operations} | {"/ready": lambda: None}

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self) -> None:
            arguments = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            try:
                status, body = 200, json.dumps(by_path[self.path](**arguments))
            except BaseException:  # a panic in hudi-rs is no Exception
                status, body = 500, traceback.format_exc()
            self.send_response(status)
            self.end_headers()
            self.wfile.write(body.encode())

    ThreadingHTTPServer.request_queue_size = 128
    ThreadingHTTPServer(("127.0.0.1", int(sys.argv[1])), Handler).serve_forever()
