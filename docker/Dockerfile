# The test runner. It has a RabbitMQ of its own too, for the tests that stop or kill their broker.
FROM debian:12-slim

WORKDIR /warren
COPY scripts/lib/ scripts/lib/
COPY tests/interop/nest/package*.json tests/interop/nest/
RUN bash -c 'source scripts/lib/project.sh && \
    require_packages "${BUILD_PACKAGES[@]}" "${TEST_PACKAGES[@]}" "${BROKER_PACKAGES[@]}" && \
    require_nest'

COPY . .
ENTRYPOINT ["scripts/test"]
