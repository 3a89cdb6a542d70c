# scorewatch, Prometheus, Alertmanager and Grafana on one machine. See docs/operations.md.
name: scorewatch

x-service: &service
  restart: unless-stopped
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  logging:
    driver: local

services:
  scorewatch:
    <<: *service
    image: scorewatch
    # Build it here: an image of this name in a registry is not ours.
    pull_policy: build
    build:
      context: ..
      dockerfile: deploy/Dockerfile
    # For the variables that [[notify]] names in url_env.
    env_file: [{path: .env, required: false}]
    environment:
      GRAFANA_PASSWORD: ""  # It is in .env too, and is not the server's to know.
      SCOREWATCH_TOKEN: ${SCOREWATCH_TOKEN:?set it in deploy/.env, as docs/operations.md shows}
      SCOREWATCH_READ_TOKEN: ${SCOREWATCH_READ_TOKEN:-}
      SCOREWATCH_WRITE_TOKEN: ${SCOREWATCH_WRITE_TOKEN:-}
      SCOREWATCH_URL: ${SCOREWATCH_URL:-http://127.0.0.1:8790}
      SCOREWATCH_CONFIG: /etc/scorewatch/scorewatch.toml
    ports: ["127.0.0.1:8790:8790"]
    read_only: true
    tmpfs: [/tmp]
    volumes:
      - ./scorewatch.toml:/etc/scorewatch/scorewatch.toml:ro
      - scorewatch:/data
    # It answers the requests that it has, then writes a checkpoint.
    stop_grace_period: 2m

  prometheus:
    <<: *service
    image: prom/prometheus:v3.13.1
    command:
      - --config.file=/etc/prometheus/prometheus.yml
      - --storage.tsdb.path=/prometheus
      - --storage.tsdb.retention.time=90d
      - --web.external-url=http://127.0.0.1:9090
    ports: ["127.0.0.1:9090:9090"]
    secrets: [scorewatch_token]
    volumes:
      - ./prometheus:/etc/prometheus:ro
      - prometheus:/prometheus

  alertmanager:
    <<: *service
    image: prom/alertmanager:v0.34.1
    command:
      - --config.file=/etc/alertmanager/alertmanager.yml
      - --storage.path=/alertmanager
      - --cluster.listen-address=
      - --web.external-url=http://127.0.0.1:9093
    ports: ["127.0.0.1:9093:9093"]
    volumes:
      - ./alertmanager:/etc/alertmanager:ro
      - alertmanager:/alertmanager

  grafana:
    <<: *service
    image: grafana/grafana:13.2.3
    environment:
      GF_SECURITY_ADMIN_PASSWORD: ${GRAFANA_PASSWORD:?set it in deploy/.env, as docs/operations.md shows}
      GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH: /etc/grafana/dashboards/fleet.json
      GF_ANALYTICS_REPORTING_ENABLED: "false"
    ports: ["127.0.0.1:3000:3000"]
    volumes:
      - ../grafana/provisioning:/etc/grafana/provisioning:ro
      - ../grafana/dashboards:/etc/grafana/dashboards:ro
      - grafana:/var/lib/grafana

secrets:
  scorewatch_token:
    # The read token, or where there is none the full one.
    environment: SCOREWATCH_${SCOREWATCH_READ_TOKEN:+READ_}TOKEN

volumes:
  scorewatch:
  prometheus:
  alertmanager:
  grafana:
