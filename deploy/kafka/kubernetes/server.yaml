# It has the names of the single server's, so deploy/kubernetes/monitoring applies unchanged.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: scorewatch
  labels:
    app.kubernetes.io/name: scorewatch
spec:
  replicas: 1
  selector:
    matchLabels: {app.kubernetes.io/name: scorewatch}
  template:
    metadata:
      labels: {app.kubernetes.io/name: scorewatch}
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        runAsGroup: 10001
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: scorewatch
          image: scorewatch
          args: [serve, --config, /etc/scorewatch/scorewatch.toml, --host, 0.0.0.0]
          envFrom:
            - configMapRef: {name: scorewatch-brokers}
            - secretRef: {name: scorewatch-kafka, optional: true}
            # For the variables that [[notify]] names in url_env.
            - secretRef: {name: scorewatch-notify, optional: true}
          env:
            - name: SCOREWATCH_TOKEN
              valueFrom:
                secretKeyRef: {name: scorewatch, key: token}
            - name: SCOREWATCH_READ_TOKEN
              valueFrom:
                secretKeyRef: {name: scorewatch, key: read-token, optional: true}
            - name: SCOREWATCH_WRITE_TOKEN
              valueFrom:
                secretKeyRef: {name: scorewatch, key: write-token, optional: true}
          ports:
            - {name: http, containerPort: 8790}
          # Ready once it has read the counts topic to its end.
          readinessProbe:
            httpGet: {path: /readyz, port: http}
            timeoutSeconds: 5
          livenessProbe:
            httpGet: {path: /healthz, port: http}
            initialDelaySeconds: 30
            periodSeconds: 20
            timeoutSeconds: 10
            failureThreshold: 6
          resources:
            requests: {cpu: "1", memory: 4Gi}
            limits: {memory: 4Gi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: config, mountPath: /etc/scorewatch, readOnly: true}
            - {name: tmp, mountPath: /tmp}
      volumes:
        - name: config
          configMap: {name: scorewatch}
        - name: tmp
          emptyDir: {}
---
apiVersion: v1
kind: Service
metadata:
  name: scorewatch
  labels:
    app.kubernetes.io/name: scorewatch
spec:
  selector: {app.kubernetes.io/name: scorewatch}
  ports:
    - {name: http, port: 8790, targetPort: http}
