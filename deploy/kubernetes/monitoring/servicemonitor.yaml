apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  name: scorewatch
spec:
  # The job is named after the Service.
  selector:
    matchLabels:
      app.kubernetes.io/name: scorewatch
  endpoints:
    - port: http
      path: /metrics
      interval: 15s
      scrapeTimeout: 10s
      authorization:
        credentials:
          name: scorewatch
          # For a Secret with one token, see kustomization.yaml.
          key: read-token
