# Sends one model's labels from a database each hour: copy it for each. See docs/files.md.
apiVersion: batch/v1
kind: CronJob
metadata:
  name: scorewatch-fraud-labels
spec:
  schedule: "17 * * * *"
  # Two at once would count nothing twice, but would load the database twice.
  concurrencyPolicy: Forbid
  jobTemplate:
    spec:
      # A query that hangs must not hold up the next run, which makes up for it.
      activeDeadlineSeconds: 3000
      backoffLimit: 2
      template:
        metadata:
          labels:
            # Not the server's name, or its Service would send requests here.
            app.kubernetes.io/name: scorewatch-send
        spec:
          restartPolicy: Never
          automountServiceAccountToken: false
          enableServiceLinks: false
          securityContext:
            runAsNonRoot: true
            runAsUser: 10001
            runAsGroup: 10001
            seccompProfile:
              type: RuntimeDefault
          containers:
            - name: send
              # Built with --build-arg EXTRAS=sql.
              image: scorewatch
              args:
                - send
                - --model=fraud
                - --database-env=WAREHOUSE_URL
                - --lookback=3d
                - >-
                  --sql=select tx_id as id, is_fraud as label, opened_at as timestamp
                  from reviews where opened_at > :since
              env:
                - name: SCOREWATCH_URL
                  value: http://scorewatch:8790
                - name: SCOREWATCH_TOKEN
                  valueFrom:
                    secretKeyRef: {name: scorewatch-fraud-labels, key: token}
                - name: WAREHOUSE_URL
                  valueFrom:
                    secretKeyRef: {name: scorewatch-fraud-labels, key: database-url}
              resources:
                requests: {cpu: 500m, memory: 1Gi, ephemeral-storage: 2Gi}
                limits: {memory: 1Gi}
              securityContext:
                allowPrivilegeEscalation: false
                readOnlyRootFilesystem: true
                capabilities:
                  drop: [ALL]
              volumeMounts:
                # The query's rows wait here until all have come.
                - {name: tmp, mountPath: /tmp}
          volumes:
            - name: tmp
              emptyDir: {}
