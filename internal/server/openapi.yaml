openapi: 3.1.0
info:
  title: ingest
  version: 0.1.0
  description: Writes rows to Apache Hudi tables, and shows what the process is doing.
  license: {name: Apache-2.0, identifier: Apache-2.0}
security:
  - token: []
  - {}
paths:
  /v1/tables/{name}/rows:
    post:
      operationId: addRows
      summary: Write rows to a table, creating it if need be
      description: >
        Only `ingest serve` has this route. The request is in the table whole or not at all.
        A table with a key is upserted into. The body may be compressed with gzip or zstd.
      parameters:
        - name: name
          in: path
          required: true
          schema: {type: string, pattern: "^[A-Za-z0-9_][A-Za-z0-9_.-]{0,127}$"}
        - name: Idempotency-Key
          in: header
          description: The table takes a request with this key once, from whichever server.
          schema: {type: string, maxLength: 255}
      requestBody:
        required: true
        description: The format of any other media type is detected.
        content:
          application/x-ndjson: {}
          application/json: {}
          text/csv: {}
          text/tab-separated-values: {}
          application/vnd.apache.arrow.stream: {}
          application/vnd.apache.parquet: {}
      responses:
        "200":
          description: The rows are in the table.
          content:
            application/json:
              schema: {$ref: "#/components/schemas/Receipt"}
        "400": {$ref: "#/components/responses/Failure", description: The rows cannot be loaded as they are. None was added.}
        "401": {$ref: "#/components/responses/Failure", description: The token is missing or wrong.}
        "403": {$ref: "#/components/responses/Failure", description: The request comes from a web page of another origin.}
        "413": {$ref: "#/components/responses/Failure", description: The body is larger than --max-body.}
        "422": {$ref: "#/components/responses/Failure", description: The key was used before with another body.}
        "429": {$ref: "#/components/responses/Later", description: Too much waits for a commit. No row was added.}
        "503": {$ref: "#/components/responses/Later", description: The store is out of reach. Retry with the same key.}
  /v1/status:
    get:
      operationId: getStatus
      summary: The tables, sources and pipelines of this process
      responses:
        "200":
          description: What the status page shows. Its fields may change between releases.
          content:
            application/json:
              schema: {type: object}
  /v1/overview:
    get:
      operationId: getOverview
      summary: One table's status, recent commits, file sizes and rejected rows
      parameters:
        - name: table
          in: query
          required: true
          description: A location from /v1/status, or the name of a table under the root.
          schema: {type: string}
      responses:
        "200":
          description: The fields of `ingest status --json`, and recent, file_sizes and rejected.
          content:
            application/json:
              schema: {type: object}
        "404": {$ref: "#/components/responses/Failure", description: There is no such table.}
  /metrics:
    get:
      operationId: getMetrics
      summary: Prometheus metrics
      responses:
        "200":
          description: The text format.
          content:
            text/plain: {}
  /healthz:
    get:
      operationId: getHealth
      summary: Whether the process is alive
      security: []
      responses:
        "200": {description: It is.}
  /readyz:
    get:
      operationId: getReadiness
      summary: Whether the process can do its work
      security: []
      responses:
        "200": {description: It can.}
        "503": {$ref: "#/components/responses/Later", description: "It is stopping, or the store is out of reach."}
components:
  securitySchemes:
    token: {type: http, scheme: bearer}
  schemas:
    Receipt:
      type: object
      required: [rows, rejected_rows, duplicate]
      properties:
        rows: {type: integer}
        rejected_rows: {type: integer, description: Rows that were quarantined.}
        commit: {type: string, description: Hudi's instant time. It is absent for a duplicate or an empty body.}
        duplicate: {type: boolean, description: "The table had this key already, so no rows are counted."}
    Failure:
      type: object
      required: [error]
      properties:
        error: {type: string}
        line: {type: integer}
        column: {type: string}
  responses:
    Failure:
      description: The cause.
      content:
        application/json:
          schema: {$ref: "#/components/schemas/Failure"}
    Later:
      description: The cause, and when to try again.
      headers:
        Retry-After:
          schema: {type: integer}
      content:
        application/json:
          schema: {$ref: "#/components/schemas/Failure"}
