apiVersion: 1
providers:
  - name: scorewatch
    folder: scorewatch
    type: file
    options:
      path: /etc/grafana/dashboards
