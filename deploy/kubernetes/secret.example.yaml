# The Secret that the server and the ServiceMonitor read. It is not in kustomization.yaml, so that no apply
# overwrites your tokens. With them empty, the server refuses to start.
apiVersion: v1
kind: Secret
metadata:
  name: scorewatch
type: Opaque
stringData:
  token: ""
  # For Prometheus and people who only look.
  read-token: ""
  # For the services that send events.
  write-token: ""
