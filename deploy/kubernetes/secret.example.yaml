# The Secret that the server and the ServiceMonitor read. It is not in kustomization.yaml, so that no apply
# overwrites your token. With the token empty, the server refuses to start.
apiVersion: v1
kind: Secret
metadata:
  name: scorewatch
type: Opaque
stringData:
  token: ""
