# With learner.yaml: events -> pack -> events-packed -> run -> model -> serve.
apiVersion: v1
kind: ConfigMap
metadata:
  name: streamlin-run
data:
  STREAMLIN_TOPIC: events-packed
  STREAMLIN_MODEL_TOPIC: model
---
# More packers than the events have partitions would stand idle.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: streamlin-pack
spec:
  replicas: 3
  selector:
    matchLabels: {app: streamlin, role: pack}
  template:
    metadata:
      labels: {app: streamlin, role: pack}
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
        - name: pack
          image: streamlin:0.3.0
          args: [pack, --topic, events, --packed-topic, events-packed, --group, streamlin-pack]
          envFrom:
            - configMapRef: {name: streamlin}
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
            requests: {cpu: "1", memory: 512Mi}
            limits: {memory: 1Gi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: data, mountPath: /var/lib/streamlin}
      volumes:
        - {name: data, emptyDir: {}}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: streamlin-serve
spec:
  replicas: 2
  selector:
    matchLabels: {app: streamlin, role: serve}
  template:
    metadata:
      labels: {app: streamlin, role: serve}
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
        - name: serve
          image: streamlin:0.3.0
          args: [serve, --model-topic, model]
          envFrom:
            - configMapRef: {name: streamlin}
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
          # Keep answering until the Service has stopped sending requests here.
          lifecycle:
            preStop:
              sleep: {seconds: 5}
          resources:
            requests: {cpu: "1", memory: 512Mi}
            limits: {memory: 2Gi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: data, mountPath: /var/lib/streamlin}
      volumes:
        - {name: data, emptyDir: {}}
---
apiVersion: v1
kind: Service
metadata:
  name: streamlin-serve
spec:
  selector: {app: streamlin, role: serve}
  ports:
    - {name: http, port: 8000, targetPort: http}
