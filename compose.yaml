# A stream worker and a server on one machine, with Kafka and PostgreSQL. See docs/install.md.
x-recokit: &recokit
  build: .
  read_only: true
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  restart: unless-stopped
  tmpfs: [/tmp]
  volumes:
    - ${RECOKIT_MODEL:-./model}:/model:ro
    - recokit:/var/lib/recokit
  environment:
    RECOKIT_STATE: postgresql://recokit@postgres/recokit
    PGPASSWORD: ${POSTGRES_PASSWORD:?choose a password for the database}
    RECOKIT_TOKEN: ${RECOKIT_TOKEN:?choose the token that HTTP clients will send}

services:
  serve:
    <<: *recokit
    ports: ["127.0.0.1:8000:8000"]
    depends_on:
      postgres: {condition: service_healthy}

  stream:
    <<: *recokit
    command: >-
      stream /model --bootstrap-servers kafka:19092 --input-topic clicks --output-topic recommendations
      --dead-letter-topic bad-clicks --from-beginning --metrics-host 0.0.0.0 --metrics-port 9100
    depends_on:
      postgres: {condition: service_healthy}
      topics: {condition: service_completed_successfully}

  postgres:
    image: postgres:17
    restart: unless-stopped
    environment:
      POSTGRES_USER: recokit
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?choose a password for the database}
    volumes: ["postgres:/var/lib/postgresql/data"]
    healthcheck:
      test: pg_isready --host 127.0.0.1 --username recokit
      interval: 2s
      retries: 30

  kafka:
    image: &kafka apache/kafka:4.1.0
    restart: unless-stopped
    ports: ["127.0.0.1:9092:9092"]
    environment:
      KAFKA_NODE_ID: 1
      KAFKA_PROCESS_ROLES: broker,controller
      KAFKA_LISTENERS: HOST://:9092,INSIDE://:19092,CONTROLLER://:9093
      KAFKA_ADVERTISED_LISTENERS: HOST://127.0.0.1:9092,INSIDE://kafka:19092
      KAFKA_LISTENER_SECURITY_PROTOCOL_MAP: HOST:PLAINTEXT,INSIDE:PLAINTEXT,CONTROLLER:PLAINTEXT
      KAFKA_INTER_BROKER_LISTENER_NAME: INSIDE
      KAFKA_CONTROLLER_LISTENER_NAMES: CONTROLLER
      KAFKA_CONTROLLER_QUORUM_VOTERS: 1@kafka:9093
      KAFKA_OFFSETS_TOPIC_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_MIN_ISR: 1
      KAFKA_LOG_DIRS: /var/lib/kafka/data
    volumes: ["kafka:/var/lib/kafka/data"]
    healthcheck:
      test: /opt/kafka/bin/kafka-topics.sh --bootstrap-server kafka:19092 --list
      interval: 10s
      retries: 12

  topics:
    image: *kafka
    entrypoint: [sh, -ec]
    command:
      - >-
        for topic in clicks recommendations bad-clicks; do
        /opt/kafka/bin/kafka-topics.sh --bootstrap-server kafka:19092 --create --if-not-exists
        --topic $$topic --partitions 4; done
    depends_on:
      kafka: {condition: service_healthy}

volumes:
  kafka:
  postgres:
  recokit:
