# A StatefulSet only so that a worker keeps its folder, and need not read the changelog from its start.
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: scorewatch-worker
  labels:
    app.kubernetes.io/name: scorewatch-worker
spec:
  # No more than there are shards.
  replicas: 3
  serviceName: scorewatch-worker
  podManagementPolicy: Parallel
  # Each restart moves shards. Let the group settle before the next.
  minReadySeconds: 60
  selector:
    matchLabels: {app.kubernetes.io/name: scorewatch-worker}
  template:
    metadata:
      labels: {app.kubernetes.io/name: scorewatch-worker}
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      terminationGracePeriodSeconds: 120
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        runAsGroup: 10001
        fsGroup: 10001
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile: {type: RuntimeDefault}
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {app.kubernetes.io/name: scorewatch-worker}
      containers:
        - name: worker
          image: scorewatch
          args: [worker, --config, /etc/scorewatch/scorewatch.toml, --host, 0.0.0.0, --port, "8790"]
          envFrom:
            - configMapRef: {name: scorewatch-brokers}
            - secretRef: {name: scorewatch-kafka, optional: true}
          env:
            - name: SCOREWATCH_TOKEN
              valueFrom:
                secretKeyRef: {name: scorewatch, key: token}
            - name: SCOREWATCH_READ_TOKEN
              valueFrom:
                secretKeyRef: {name: scorewatch, key: read-token, optional: true}
          ports:
            - {name: http, containerPort: 8790}
          readinessProbe:
            httpGet: {path: /readyz, port: http}
            timeoutSeconds: 5
          livenessProbe:
            httpGet: {path: /healthz, port: http}
            initialDelaySeconds: 30
            periodSeconds: 20
            timeoutSeconds: 10
            failureThreshold: 6
          # Leave room for the shards of a worker that fails.
          resources:
            requests: {cpu: "1", memory: 8Gi}
            limits: {memory: 8Gi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: cache, mountPath: /data}
            - {name: config, mountPath: /etc/scorewatch, readOnly: true}
            - {name: tmp, mountPath: /tmp}
      volumes:
        - name: config
          configMap: {name: scorewatch}
        - name: tmp
          emptyDir: {}
  persistentVolumeClaimRetentionPolicy: {whenDeleted: Delete, whenScaled: Delete}
  volumeClaimTemplates:
    - metadata:
        name: cache
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests: {storage: 40Gi}
---
apiVersion: v1
kind: Service
metadata:
  name: scorewatch-worker
  labels:
    app.kubernetes.io/name: scorewatch-worker
spec:
  clusterIP: None
  selector: {app.kubernetes.io/name: scorewatch-worker}
  ports:
    - {name: http, port: 8790, targetPort: http}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: scorewatch-worker
spec:
  maxUnavailable: 1
  selector:
    matchLabels:
      app.kubernetes.io/name: scorewatch-worker
