# Workers run the jobs of the queue. Any number may run; ingest_jobs{state="queued"} is what to scale them by.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: ingest-workers
spec:
  replicas: 4
  selector:
    matchLabels: {app: ingest-workers}
  template:
    metadata:
      labels: {app: ingest-workers}
    spec:
      terminationGracePeriodSeconds: 60
      securityContext: {runAsNonRoot: true, runAsUser: 65532}
      containers:
        - name: ingest
          image: ingest
          args: [worker, --root, $(ROOT), --root, $(INPUT), --listen, ":8080"]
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
