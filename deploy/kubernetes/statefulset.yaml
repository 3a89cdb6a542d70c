apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: scorewatch
  labels:
    app.kubernetes.io/name: scorewatch
spec:
  # A second server would get half of the events, and could not join them.
  replicas: 1
  serviceName: scorewatch
  # The default waits for a pod to be ready before it replaces it, even when its settings are what is wrong.
  podManagementPolicy: Parallel
  selector:
    matchLabels:
      app.kubernetes.io/name: scorewatch
  template:
    metadata:
      labels:
        app.kubernetes.io/name: scorewatch
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      # It answers the requests that it has, then writes a checkpoint.
      terminationGracePeriodSeconds: 120
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        runAsGroup: 10001
        fsGroup: 10001
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile:
          type: RuntimeDefault
      containers:
        - name: scorewatch
          image: scorewatch
          # For the variables that the settings name, as url_env and token_env do.
          envFrom:
            - secretRef: {name: scorewatch-notify, optional: true}
          env:
            - name: SCOREWATCH_TOKEN
              valueFrom:
                secretKeyRef:
                  name: scorewatch
                  key: token
            - name: SCOREWATCH_READ_TOKEN
              valueFrom:
                secretKeyRef: {name: scorewatch, key: read-token, optional: true}
            - name: SCOREWATCH_WRITE_TOKEN
              valueFrom:
                secretKeyRef: {name: scorewatch, key: write-token, optional: true}
            - name: SCOREWATCH_CONFIG
              value: /etc/scorewatch/scorewatch.toml
          ports:
            - name: http
              containerPort: 8790
          # Nothing answers until the store is loaded: allow 15 minutes.
          startupProbe:
            httpGet: {path: /healthz, port: http}
            periodSeconds: 5
            timeoutSeconds: 5
            failureThreshold: 180
          readinessProbe:
            httpGet: {path: /readyz, port: http}
            periodSeconds: 10
            timeoutSeconds: 5
          # Slow to give up, as a restart costs more than a pause.
          livenessProbe:
            httpGet: {path: /healthz, port: http}
            periodSeconds: 20
            timeoutSeconds: 10
            failureThreshold: 6
          resources:
            requests: {cpu: "1", memory: 4Gi}
            limits: {memory: 4Gi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
          volumeMounts:
            - {name: data, mountPath: /data}
            - {name: config, mountPath: /etc/scorewatch, readOnly: true}
            - {name: tmp, mountPath: /tmp}
      volumes:
        - name: config
          configMap:
            name: scorewatch
        - name: tmp
          emptyDir: {}
  volumeClaimTemplates:
    - metadata:
        name: data
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests:
            storage: 20Gi
