# The dashboards as a ConfigMap, with the label that the sidecar of Grafana's Helm chart looks for.
# It is too large for the annotation of a plain apply: use `kubectl apply --server-side -k grafana`.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
configMapGenerator:
  - name: scorewatch-dashboards
    options:
      disableNameSuffixHash: true
      labels:
        grafana_dashboard: "1"
    files:
      - scorewatch-fleet.json=dashboards/fleet.json
      - scorewatch-binary.json=dashboards/binary.json
      - scorewatch-multiclass.json=dashboards/multiclass.json
      - scorewatch-multilabel.json=dashboards/multilabel.json
      - scorewatch-ranking.json=dashboards/ranking.json
      - scorewatch-regression.json=dashboards/regression.json
      - scorewatch-drift.json=dashboards/drift.json
      - scorewatch-health.json=dashboards/health.json
      - scorewatch-kafka.json=dashboards/kafka.json
