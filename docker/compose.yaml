# `scripts/test --compose` runs the tests with this file.
# For a broker to develop against: docker compose -f docker/compose.yaml up rabbitmq
services:
  rabbitmq:
    image: rabbitmq:4.2-management
    environment:
      RABBITMQ_DEFAULT_USER: warren
      RABBITMQ_DEFAULT_PASS: warren
    ports:
      - "127.0.0.1:${WARREN_AMQP_PORT:-5672}:5672"
      - "127.0.0.1:${WARREN_MANAGEMENT_PORT:-15672}:15672"
    healthcheck:
      # As root, a check that comes before the server would write a cookie that it cannot read.
      test: [CMD, gosu, rabbitmq, rabbitmq-diagnostics, --quiet, check_port_connectivity]
      interval: 3s
      timeout: 15s
      retries: 40

  tests:
    build:
      context: ..
      dockerfile: docker/Dockerfile
    init: true
    entrypoint: [scripts/test, --url, "amqp://warren:warren@rabbitmq:5672/%2F"]
    depends_on:
      rabbitmq:
        condition: service_healthy
