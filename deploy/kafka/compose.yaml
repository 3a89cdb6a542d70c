# One Kafka broker, two workers and the server on one machine, to try a cluster. See docs/kafka.md.
name: scorewatch-kafka

x-scorewatch: &scorewatch
  image: scorewatch:kafka
  # Build it here: an image of this name in a registry is not ours.
  pull_policy: build
  build:
    context: ../..
    dockerfile: deploy/Dockerfile
    args: {EXTRAS: kafka}
  depends_on:
    kafka: {condition: service_healthy}
  volumes:
    - ./scorewatch.toml:/etc/scorewatch/scorewatch.toml:ro
  read_only: true
  tmpfs: [/tmp]
  restart: unless-stopped
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  stop_grace_period: 2m
  logging:
    driver: local

x-environment: &environment
  SCOREWATCH_KAFKA: kafka:19092
  SCOREWATCH_CONFIG: /etc/scorewatch/scorewatch.toml

services:
  kafka:
    image: apache/kafka:4.1.1
    environment:
      KAFKA_NODE_ID: "1"
      KAFKA_PROCESS_ROLES: broker,controller
      KAFKA_CONTROLLER_QUORUM_VOTERS: 1@kafka:9093
      KAFKA_CONTROLLER_LISTENER_NAMES: CONTROLLER
      KAFKA_INTER_BROKER_LISTENER_NAME: CONTAINERS
      KAFKA_LISTENERS: CONTAINERS://:19092,HOST://:9092,CONTROLLER://:9093
      KAFKA_ADVERTISED_LISTENERS: CONTAINERS://kafka:19092,HOST://127.0.0.1:9092
      KAFKA_LISTENER_SECURITY_PROTOCOL_MAP: CONTAINERS:PLAINTEXT,HOST:PLAINTEXT,CONTROLLER:PLAINTEXT
      KAFKA_OFFSETS_TOPIC_REPLICATION_FACTOR: "1"
      KAFKA_TRANSACTION_STATE_LOG_REPLICATION_FACTOR: "1"
      KAFKA_TRANSACTION_STATE_LOG_MIN_ISR: "1"
      # A topic made on demand would have one partition and no compaction.
      KAFKA_AUTO_CREATE_TOPICS_ENABLE: "false"
      KAFKA_LOG_DIRS: /var/lib/kafka/data
    ports: ["127.0.0.1:9092:9092"]
    volumes:
      - kafka:/var/lib/kafka/data
    healthcheck:
      test: [CMD, /opt/kafka/bin/kafka-broker-api-versions.sh, --bootstrap-server, "kafka:19092"]
      interval: 15s
      timeout: 15s
      start_period: 2m
    restart: unless-stopped
    logging:
      driver: local

  scorewatch:
    <<: *scorewatch
    # For the variables that [[notify]] names in url_env.
    env_file: [{path: .env, required: false}]
    environment:
      <<: *environment
      SCOREWATCH_TOKEN: ${SCOREWATCH_TOKEN:?set it, as docs/kafka.md shows}
      SCOREWATCH_READ_TOKEN: ${SCOREWATCH_READ_TOKEN:-}
      SCOREWATCH_WRITE_TOKEN: ${SCOREWATCH_WRITE_TOKEN:-}
      SCOREWATCH_URL: ${SCOREWATCH_URL:-http://127.0.0.1:8790}
    ports: ["127.0.0.1:8790:8790"]

  # Each gets the image's own anonymous volume for /data, which is only a cache.
  worker:
    <<: *scorewatch
    # Another tag, as two services that build one tag at once can collide.
    image: scorewatch:kafka-worker
    # On the container's loopback, for the image's health check.
    command: [worker, --port, "8790"]
    environment: *environment
    deploy:
      replicas: 2

volumes:
  kafka:
