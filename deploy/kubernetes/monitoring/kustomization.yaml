# For the Prometheus Operator. Apply it in the server's namespace.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - servicemonitor.yaml
  - prometheusrule.yaml
# The label by which your Prometheus selects them. kube-prometheus-stack uses the name of its Helm release.
labels:
  - pairs:
      release: kube-prometheus-stack
# Prometheus gets the Secret's read-token. For a Secret that has only the one token, uncomment this.
# patches:
#   - target: {kind: ServiceMonitor}
#     patch: '[{"op": "replace", "path": "/spec/endpoints/0/authorization/credentials/key", "value": "token"}]'
