# One table on MinIO, fed by four writers that share out files, two Kafka consumers, an HTTP
# server and two workers of a job queue in PostgreSQL, and kept tidy by one designated writer.
#
#   docker compose up --detach
#   echo '{"station":"Oslo"}' | docker compose exec -T kafka /opt/kafka/bin/kafka-console-producer.sh --bootstrap-server kafka:9092 --topic demo
#   curl localhost:8080/v1/tables/demo/rows -H 'Authorization: Bearer demo-token' -d '{"station":"Rome"}'
#   docker compose run --rm worker load '/input/weather*.csv' s3://lake/backfill --run-config load-balancing
#   docker compose run --rm writer status s3://lake/demo
#
# The status page is at http://localhost:8080, and takes that token.
# For your own files: FOLDER=/data/logs FILES='*.jsonl.gz' docker compose up
name: ingest

x-minio-image: &minio-image quay.io/minio/minio:RELEASE.2025-01-20T14-49-07Z
x-kafka-image: &kafka-image apache/kafka:4.4.0

x-ingest: &ingest
  build: .
  environment:
    AWS_ENDPOINT_URL: http://minio:9000
    AWS_ACCESS_KEY_ID: &user demo
    AWS_SECRET_ACCESS_KEY: &password demo-password
    AWS_REGION: us-east-1
    INGEST_TOKEN: demo-token
    INGEST_QUEUE: postgres://demo@postgres:5432/jobs
    PGPASSWORD: *password

services:
  minio:
    image: *minio-image
    command: [server, /data, --address, ":9000"]
    environment:
      MINIO_ROOT_USER: *user
      MINIO_ROOT_PASSWORD: *password
      MINIO_UPDATE: "off"
      MINIO_BROWSER: "off"
    ports: ["127.0.0.1:9000:9000"]
    volumes: ["lake:/data"]
    healthcheck:
      test: [CMD, mc, ready, local]
      interval: 2s
      retries: 30

  bucket:
    image: *minio-image
    entrypoint: [mc]
    command: [mb, --ignore-existing, store/lake]
    environment:
      MC_HOST_store: http://demo:demo-password@minio:9000
    depends_on:
      minio: {condition: service_healthy}

  kafka:
    image: *kafka-image
    environment:
      KAFKA_NODE_ID: "1"
      KAFKA_PROCESS_ROLES: broker,controller
      KAFKA_LISTENERS: PLAINTEXT://:9092,CONTROLLER://:9093
      KAFKA_ADVERTISED_LISTENERS: PLAINTEXT://kafka:9092
      KAFKA_CONTROLLER_LISTENER_NAMES: CONTROLLER
      KAFKA_CONTROLLER_QUORUM_VOTERS: 1@kafka:9093
      KAFKA_OFFSETS_TOPIC_REPLICATION_FACTOR: "1"
      KAFKA_OFFSETS_TOPIC_NUM_PARTITIONS: "1"
      KAFKA_TRANSACTION_STATE_LOG_REPLICATION_FACTOR: "1"
      KAFKA_TRANSACTION_STATE_LOG_MIN_ISR: "1"

  # It waits for the broker by itself.
  topic:
    image: *kafka-image
    entrypoint: [/opt/kafka/bin/kafka-topics.sh]
    command: [--bootstrap-server, "kafka:9092", --create, --if-not-exists, --topic, demo, --partitions, "4"]
    depends_on: [kafka]

  postgres:
    image: postgres:18.6
    environment:
      POSTGRES_USER: *user
      POSTGRES_PASSWORD: *password
      POSTGRES_DB: jobs
    volumes: ["jobs:/var/lib/postgresql"]
    healthcheck:
      test: [CMD, pg_isready, --host, localhost, --username, demo, --dbname, jobs]
      interval: 2s
      retries: 30

  writer:
    <<: *ingest
    command: [load, "/input/${FILES:-weather*.csv}", "s3://lake/demo"]
    volumes: ["${FOLDER:-./examples}:/input:ro"]
    deploy: {replicas: 4}
    depends_on:
      bucket: {condition: service_completed_successfully}

  consumer:
    <<: *ingest
    command: [load, "kafka://kafka:9092/demo", "s3://lake/demo", --commit-every, 2s, --on-bad-row, quarantine]
    deploy: {replicas: 2}
    restart: unless-stopped
    stop_grace_period: 30s
    depends_on:
      topic: {condition: service_completed_successfully}
      writer: {condition: service_completed_successfully}

  server:
    <<: *ingest
    command: [serve, --root, "s3://lake", --listen, ":8080"]
    ports: ["127.0.0.1:8080:8080"]
    restart: unless-stopped
    stop_grace_period: 1m
    depends_on:
      postgres: {condition: service_healthy}
      writer: {condition: service_completed_successfully}

  worker:
    <<: *ingest
    command: [worker, --root, "s3://lake", --root, /input]
    volumes: ["${FOLDER:-./examples}:/input:ro"]
    deploy: {replicas: 2}
    restart: unless-stopped
    stop_grace_period: 1m
    depends_on:
      postgres: {condition: service_healthy}
      bucket: {condition: service_completed_successfully}

  # The designated writer clusters, cleans and archives for all the others.
  services:
    <<: *ingest
    command: [services, "s3://lake/demo"]
    restart: unless-stopped
    depends_on:
      writer: {condition: service_completed_successfully}

volumes:
  jobs:
  lake:
