# Make the token Secret first. See docs/operations.md.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - statefulset.yaml
  - service.yaml
  # For labels from a database: see docs/files.md.
  # - labels.cronjob.yaml
configMapGenerator:
  - name: scorewatch
    files: [scorewatch.toml]
images:
  - name: scorewatch
    # Where you pushed the image that you built.
    newName: example.com/scorewatch
    newTag: 0.1.0
