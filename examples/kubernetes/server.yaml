# HTTP ingestion, the job API and the status page. Any replica may take any request, and its retry.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: ingest-server
spec:
  replicas: 2
  selector:
    matchLabels: {app: ingest-server}
  template:
    metadata:
      labels: {app: ingest-server}
    spec:
      terminationGracePeriodSeconds: 60
      securityContext: {runAsNonRoot: true, runAsUser: 65532}
      containers:
        - name: ingest
          image: ingest
          args: [serve, --root, $(ROOT), --listen, ":8080"]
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
---
apiVersion: v1
kind: Service
metadata:
  name: ingest
spec:
  selector: {app: ingest-server}
  ports:
    - {name: http, port: 8080, targetPort: http}
