global:
  scrape_interval: 15s
  evaluation_interval: 15s

rule_files:
  - "*.rules.yml"

alerting:
  alertmanagers:
    - static_configs:
        - targets: ["alertmanager:9093"]

scrape_configs:
  # The rules and dashboards find the server by a job name that starts with "scorewatch".
  - job_name: scorewatch
    authorization:
      credentials_file: /run/secrets/scorewatch_token
    static_configs:
      - targets: ["scorewatch:8790"]
