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
