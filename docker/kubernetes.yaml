# Two shards of two instances, which stand by for each other. Shards need input that is keyed by
# user; for one group that takes any input, set SHARDS to 1 and replicas to 2.
# Set the image and Kafka's address, then:
#
#   kubectl create secret generic streamrec --from-literal=STREAMREC_WEB_TOKEN="$(openssl rand -hex 24)"
#   kubectl apply -f docker/kubernetes.yaml
#
# The secret may hold any other variable too, such as STREAMREC_KAFKA_SASL_PASSWORD.

apiVersion: v1
kind: ConfigMap
metadata:
  name: streamrec
data:
  streamrec.toml: |
    bootstrap = "kafka:9092"
    http = "0.0.0.0:8080"
---
apiVersion: v1
kind: Service
metadata:
  name: streamrec
spec:
  # Any instance takes any request.
  selector:
    app: streamrec
  ports:
    - name: http
      port: 8080
      targetPort: http
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: streamrec
spec:
  maxUnavailable: 1
  selector:
    matchLabels:
      app: streamrec
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: streamrec
spec:
  serviceName: streamrec
  # Twice SHARDS. docs/guides/shards.md says how to double both.
  replicas: 4
  # No instance needs another in order to start.
  podManagementPolicy: Parallel
  selector:
    matchLabels:
      app: streamrec
  template:
    metadata:
      labels:
        app: streamrec
    spec:
      # On SIGTERM it commits its transaction and writes a checkpoint.
      terminationGracePeriodSeconds: 120
      # The service's name would otherwise give every pod STREAMREC_* variables.
      enableServiceLinks: false
      automountServiceAccountToken: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        runAsGroup: 10001
        fsGroup: 10001
        seccompProfile:
          type: RuntimeDefault
      topologySpreadConstraints:
        - topologyKey: kubernetes.io/hostname
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels:
              app: streamrec
      containers:
        - name: streamrec
          image: streamrec:0.1.0
          # Pod n serves shard n mod SHARDS, so it can keep its volume when the shards are doubled.
          command: [sh, -c]
          args:
            - exec streamrec run --config /etc/streamrec/streamrec.toml
              --shard "$(( ${HOSTNAME##*-} % SHARDS ))/$SHARDS"
          env:
            - {name: SHARDS, value: "2"}
          envFrom:
            - secretRef:
                name: streamrec
          ports:
            - name: http
              containerPort: 8080
          resources:
            requests:
              cpu: "1"
              memory: 2Gi
            # The number of workers follows the CPU limit. The memory covers the default [limits].
            limits:
              cpu: "2"
              memory: 6Gi
          # /healthz answers from the first seconds, however long compiling and restoring take.
          startupProbe:
            httpGet: {path: /healthz, port: http}
            periodSeconds: 2
            failureThreshold: 60
          livenessProbe:
            httpGet: {path: /healthz, port: http}
            periodSeconds: 10
            timeoutSeconds: 10
            failureThreshold: 12
          readinessProbe:
            httpGet: {path: /readyz, port: http}
            periodSeconds: 5
            timeoutSeconds: 5
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
          volumeMounts:
            - {name: state, mountPath: /var/lib/streamrec}
            - {name: config, mountPath: /etc/streamrec, readOnly: true}
            - {name: tmp, mountPath: /tmp}
      volumes:
        - name: config
          configMap:
            name: streamrec
        - name: tmp
          emptyDir: {}
  volumeClaimTemplates:
    - metadata:
        name: state
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests:
            # Three checkpoints with their changes, and the snapshots.
            storage: 20Gi
