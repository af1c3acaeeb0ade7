openapi: 3.1.0
info:
  title: ingest
  version: 0.1.0
  description: Writes rows to Apache Hudi tables, takes jobs, and shows what the process is doing.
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
  /v1/jobs:
    post:
      operationId: submitJob
      summary: Queue a load, a pipeline or a workflow
      description: This and the other routes that change jobs or schedules need the token, on loopback too.
      requestBody:
        required: true
        content:
          application/json:
            schema: {$ref: "#/components/schemas/JobRequest"}
      responses:
        "200":
          description: The job is queued.
          content:
            application/json:
              schema: {$ref: "#/components/schemas/Job"}
        "400": {$ref: "#/components/responses/Failure", description: The request is wrong or holds a password.}
        "403": {$ref: "#/components/responses/Failure", description: The server has no token or is a worker.}
        "413": {$ref: "#/components/responses/Failure", description: The body is larger than 16 MiB.}
    get:
      operationId: listJobs
      summary: The latest jobs, newest first and without their results
      parameters:
        - {name: state, in: query, schema: {$ref: "#/components/schemas/JobState"}}
        - {name: part_of, in: query, description: List the parts of this job., schema: {type: integer}}
        - {name: limit, in: query, schema: {type: integer, default: 50, maximum: 10000}}
      responses:
        "200":
          description: The jobs.
          content:
            application/json:
              schema: {type: array, items: {$ref: "#/components/schemas/Job"}}
  /v1/jobs/{id}:
    get:
      operationId: getJob
      summary: A job, with the sum of its parts
      parameters:
        - {$ref: "#/components/parameters/JobID"}
      responses:
        "200":
          description: The job.
          content:
            application/json:
              schema: {$ref: "#/components/schemas/Job"}
        "404": {$ref: "#/components/responses/Failure", description: There is no such job.}
  /v1/jobs/{id}/log:
    get:
      operationId: getJobLog
      summary: What a job and its parts have logged
      parameters:
        - {$ref: "#/components/parameters/JobID"}
        - {name: after, in: query, description: The last answer's next., schema: {type: integer, default: 0}}
      responses:
        "200":
          description: The text is empty once there is no more.
          content:
            application/json:
              schema: {type: object, properties: {text: {type: string}, next: {type: integer}}}
        "404": {$ref: "#/components/responses/Failure", description: There is no such job.}
  /v1/jobs/{id}/retry:
    post:
      operationId: retryJob
      summary: Run a failed or cancelled job again, or such parts of it
      parameters:
        - {$ref: "#/components/parameters/JobID"}
      responses:
        "200":
          description: The job.
          content:
            application/json:
              schema: {$ref: "#/components/schemas/Job"}
        "404": {$ref: "#/components/responses/Failure", description: There is no such job.}
        "409": {$ref: "#/components/responses/Failure", description: It has not failed.}
  /v1/jobs/{id}/cancel:
    post:
      operationId: cancelJob
      summary: Stop a job and its parts
      parameters:
        - {$ref: "#/components/parameters/JobID"}
      responses:
        "200":
          description: The job, which may take a few seconds to stop.
          content:
            application/json:
              schema: {$ref: "#/components/schemas/Job"}
        "404": {$ref: "#/components/responses/Failure", description: There is no such job.}
        "409": {$ref: "#/components/responses/Failure", description: It is over.}
  /v1/workers:
    get:
      operationId: listWorkers
      summary: The workers seen in the last 30 seconds
      responses:
        "200":
          description: The workers.
          content:
            application/json:
              schema: {type: array, items: {$ref: "#/components/schemas/Worker"}}
  /v1/schedules:
    post:
      operationId: addSchedule
      summary: Submit a job at the times of a cron expression
      requestBody:
        required: true
        content:
          application/json:
            schema: {type: object, required: [cron, job], properties: {cron: {type: string}, job: {$ref: "#/components/schemas/JobRequest"}}}
      responses:
        "200":
          description: The schedule.
          content:
            application/json:
              schema: {$ref: "#/components/schemas/Schedule"}
        "400": {$ref: "#/components/responses/Failure", description: The expression or the job is wrong.}
    get:
      operationId: listSchedules
      summary: The schedules, the next to run first
      responses:
        "200":
          description: The schedules.
          content:
            application/json:
              schema: {type: array, items: {$ref: "#/components/schemas/Schedule"}}
  /v1/schedules/{id}:
    delete:
      operationId: removeSchedule
      summary: Remove a schedule
      parameters:
        - {name: id, in: path, required: true, schema: {type: string}}
      responses:
        "200": {description: It is gone.}
        "404": {$ref: "#/components/responses/Failure", description: There is no such schedule.}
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
  parameters:
    JobID: {name: id, in: path, required: true, schema: {type: integer}}
  schemas:
    Receipt:
      type: object
      required: [rows, rejected_rows, duplicate]
      properties:
        rows: {type: integer}
        rejected_rows: {type: integer, description: Rows that were quarantined.}
        commit: {type: string, description: Hudi's instant time. It is absent for a duplicate or an empty body.}
        duplicate: {type: boolean, description: "The table had this key already, so no rows are counted."}
    JobRequest:
      type: object
      description: Either load, or file with files. Paths are the worker's, and so is the environment.
      properties:
        load:
          type: object
          required: [sources, table]
          properties:
            sources: {type: array, items: {type: string}}
            table: {type: string}
            where: {type: string}
            select: {type: string}
            input: {type: object, description: "The settings of a read step for files and Kafka, with settle_ns for settle."}
            write: {type: object, description: The settings of a write step for a table.}
        file: {type: string, description: The one of files to run.}
        files: {type: object, description: YAML by path., additionalProperties: {type: string}}
        variables: {type: object, additionalProperties: {type: string}}
        dir: {type: string, description: Where relative paths start; by default the worker's first root.}
        engine: {enum: [remote, load-balancing], default: remote}
        type: {type: string, description: "For load-balancing, in place of load, pipeline or workflow."}
        priority: {type: integer, minimum: 1, maximum: 4, default: 2}
        retries: {type: integer, minimum: 0, maximum: 100}
        timeout_ns: {type: integer}
        files_per_job: {type: integer}
        settings:
          type: object
          properties:
            commit_every_ns: {type: integer}
            commit_bytes: {type: integer}
            stuck_after_ns: {type: integer}
            rowset: {enum: [blocking, batching, single-row]}
            rowset_size: {type: integer}
            batch_delay_ns: {type: integer}
            no_deadlock_detection: {type: boolean}
            no_deadlock_mitigation: {type: boolean}
            verbose: {type: boolean}
    JobState:
      enum: [queued, running, retrying, succeeded, failed, cancelled]
    Job:
      type: object
      required: [id, name, type, priority, state, submitted_at, progress]
      properties:
        id: {type: integer}
        part_of: {type: integer}
        name: {type: string}
        type: {type: string}
        priority: {type: integer}
        state: {$ref: "#/components/schemas/JobState"}
        workers: {type: array, items: {type: string}, description: The worker of each attempt.}
        machine: {type: string}
        submitted_at: {type: string, format: date-time}
        started_at: {type: string, format: date-time}
        ended_at: {type: string, format: date-time}
        parts: {type: object, description: How many are in each state., additionalProperties: {type: integer}}
        progress: {type: object, properties: {bytes: {type: integer}, total_bytes: {type: integer}, rows: {type: integer}}}
        failures: {type: array, items: {type: string}, description: Why each attempt failed.}
        error: {type: string}
        fault: {enum: [usage, unknown_outcome], description: "The failure would be exit code 2, or 3."}
        result: {type: object, description: The fields of `ingest run --json`.}
    Worker:
      type: object
      properties:
        id: {type: string}
        machine: {type: string}
        types: {type: array, items: {type: string}}
        slots: {type: integer}
        running: {type: integer}
        jobs: {type: array, items: {type: integer}}
        draining: {type: boolean}
        started_at: {type: string, format: date-time}
        seen_at: {type: string, format: date-time}
    Schedule:
      type: object
      properties:
        id: {type: string}
        name: {type: string}
        cron: {type: string}
        next_at: {type: string, format: date-time}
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
