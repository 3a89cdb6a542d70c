# In place of deploy/kubernetes, for a Kafka that you already run. See docs/kafka.md.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - workers.yaml
  - server.yaml
configMapGenerator:
  - name: scorewatch
    files: [scorewatch.toml]
  - name: scorewatch-brokers
    literals: ["SCOREWATCH_KAFKA=kafka:9092"]
images:
  - name: scorewatch
    # Where you pushed the image that you built with EXTRAS=kafka.
    newName: example.com/scorewatch
    newTag: 0.1.0-kafka
