# Consumers share the topic's partitions. Any number may run.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: ingest-consumers
spec:
  replicas: 4
  selector:
    matchLabels: {app: ingest-consumers}
  template:
    metadata:
      labels: {app: ingest-consumers}
    spec:
      securityContext: {runAsNonRoot: true, runAsUser: 65532}
      containers:
        - name: ingest
          image: ingest
          args: [load, $(TOPIC), $(TABLE), --services, "off", --listen, ":8080"]
          envFrom:
            - configMapRef: {name: ingest}
            - secretRef: {name: ingest}
          ports:
            - {name: http, containerPort: 8080}
          livenessProbe:
            httpGet: {path: /healthz, port: http}
          readinessProbe:
            httpGet: {path: /readyz, port: http}
            timeoutSeconds: 3
          resources:
            requests: {cpu: 500m, memory: 384Mi}
            limits: {memory: 512Mi}
          volumeMounts:
            - {name: spill, mountPath: /tmp}
      volumes:
        - {name: spill, emptyDir: {}}
