# The job queue. To use a managed database instead, leave this out and change INGEST_QUEUE.
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: ingest-postgres
spec:
  serviceName: ingest-postgres
  replicas: 1
  selector:
    matchLabels: {app: ingest-postgres}
  template:
    metadata:
      labels: {app: ingest-postgres}
    spec:
      containers:
        - name: postgres
          image: postgres:18.6
          # Each worker and server takes up to 4 connections.
          args: [-c, max_connections=400]
          env:
            - {name: POSTGRES_USER, value: ingest}
            - {name: POSTGRES_DB, value: jobs}
            - name: POSTGRES_PASSWORD
              valueFrom:
                secretKeyRef: {name: ingest, key: PGPASSWORD}
          ports:
            - {name: postgres, containerPort: 5432}
          readinessProbe:
            exec:
              command: [pg_isready, --host, localhost, --username, ingest, --dbname, jobs]
          resources:
            requests: {cpu: 250m, memory: 1Gi}
          volumeMounts:
            - {name: data, mountPath: /var/lib/postgresql}
  volumeClaimTemplates:
    - metadata: {name: data}
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests: {storage: 10Gi}
---
apiVersion: v1
kind: Service
metadata:
  name: ingest-postgres
spec:
  clusterIP: None
  selector: {app: ingest-postgres}
  ports:
    - {name: postgres, port: 5432, targetPort: postgres}
