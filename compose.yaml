# Four writers share out the same files and load them into one table on MinIO.
#
#   docker compose up --detach
#   docker compose run --rm writer status s3://lake/demo
#
# For your own files: FOLDER=/data/logs FILES='*.jsonl.gz' docker compose up
name: ingest

x-minio-image: &minio-image quay.io/minio/minio:RELEASE.2025-01-20T14-49-07Z

x-ingest: &ingest
  build: .
  environment:
    AWS_ENDPOINT_URL: http://minio:9000
    AWS_ACCESS_KEY_ID: &user demo
    AWS_SECRET_ACCESS_KEY: &password demo-password
    AWS_REGION: us-east-1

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

  writer:
    <<: *ingest
    command: [load, "/input/${FILES:-weather*.csv}", "s3://lake/demo"]
    volumes: ["${FOLDER:-./examples}:/input:ro"]
    deploy: {replicas: 4}
    depends_on:
      bucket: {condition: service_completed_successfully}

  # The designated writer: it goes on clustering, cleaning and archiving after the writers have left.
  services:
    <<: *ingest
    command: [services, "s3://lake/demo"]
    restart: unless-stopped
    depends_on:
      writer: {condition: service_completed_successfully}

volumes:
  lake:
