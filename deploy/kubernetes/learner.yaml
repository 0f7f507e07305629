# The one process that learns. Apply it with either single.yaml or scale-out.yaml.
# The settings of every role.
apiVersion: v1
kind: ConfigMap
metadata:
  name: streamlin
data:
  STREAMLIN_BROKERS: kafka:9092
  STREAMLIN_CLIENT: librdkafka
  # Events that wait for labels share the learner's volume. Keep it over twice this.
  STREAMLIN_PENDING_MEGABYTES: "2000"
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: streamlin-run
spec:
  # A second replica would learn a second model. To scale, add `pack` and `serve`.
  replicas: 1
  serviceName: streamlin-run
  selector:
    matchLabels: {app: streamlin, role: run}
  template:
    metadata:
      labels: {app: streamlin, role: run}
    spec:
      # Service links are variables such as STREAMLIN_PORT, which would be read as options.
      enableServiceLinks: false
      automountServiceAccountToken: false
      terminationGracePeriodSeconds: 60
      securityContext:
        runAsNonRoot: true
        fsGroup: 10001
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: run
          image: streamlin:0.3.0
          args: [run]
          envFrom:
            - configMapRef: {name: streamlin}
            - configMapRef: {name: streamlin-run}
            - secretRef: {name: streamlin}
          ports:
            - {name: http, containerPort: 8000}
          startupProbe:
            httpGet: {path: /healthz, port: http}
            timeoutSeconds: 5
            periodSeconds: 1
            failureThreshold: 300
          livenessProbe:
            httpGet: {path: /healthz, port: http}
            timeoutSeconds: 5
          readinessProbe:
            httpGet: {path: /readyz, port: http}
            periodSeconds: 2
            timeoutSeconds: 5
          resources:
            requests: {cpu: "2", memory: 1Gi}
            limits: {memory: 3Gi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: data, mountPath: /var/lib/streamlin}
  volumeClaimTemplates:
    - metadata:
        name: data
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests: {storage: 5Gi}
---
apiVersion: v1
kind: Service
metadata:
  name: streamlin-run
spec:
  selector: {app: streamlin, role: run}
  ports:
    - {name: http, port: 8000, targetPort: http}
