# The test runner. It has a RabbitMQ of its own too, for the tests that stop or kill their broker.
FROM debian:12-slim

WORKDIR /warren
COPY scripts/lib/ scripts/lib/
RUN bash -c 'source scripts/lib/project.sh && \
    require_packages "${BUILD_PACKAGES[@]}" "${TEST_PACKAGES[@]}" "${BROKER_PACKAGES[@]}"'

# Node.js and the npm registry would serve one test program only.
ENV WARREN_TEST_SKIP_NEST=1

COPY . .
ENTRYPOINT ["scripts/test"]
