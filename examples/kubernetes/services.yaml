# The designated writer. It restarts until the consumers have created the table. A second one would stand by.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: ingest-services
spec:
  replicas: 1
  selector:
    matchLabels: {app: ingest-services}
  template:
    metadata:
      labels: {app: ingest-services}
    spec:
      securityContext: {runAsNonRoot: true, runAsUser: 65532}
      containers:
        - name: ingest
          image: ingest
          args: [services, $(TABLE), --listen, ":8080"]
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
