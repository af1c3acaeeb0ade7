# Build the Dockerfile and push it, set the image and the places below, and then:
#
#   kubectl create secret generic ingest --from-literal=INGEST_TOKEN="$(openssl rand -hex 32)" \
#     --from-literal=PGPASSWORD="$(openssl rand -hex 32)"
#   kubectl apply -k examples/kubernetes
#
# AWS credentials come from the pods' role, or from the same secret.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources: [consumers.yaml, postgres.yaml, server.yaml, services.yaml, workers.yaml]
images:
  - {name: ingest, newName: example.com/ingest, newTag: 0.1.0}
configMapGenerator:
  - name: ingest
    literals:
      - TOPIC=kafka://kafka:9092/events
      - ROOT=s3://lake
      - TABLE=s3://lake/events
      - INPUT=s3://landing
      - INGEST_QUEUE=postgres://ingest@ingest-postgres:5432/jobs
      - AWS_REGION=us-east-1
