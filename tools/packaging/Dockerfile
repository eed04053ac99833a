# From the checkout's root: docker build -f tools/packaging/Dockerfile -t windlass .
FROM debian:12 AS build
COPY --from=mambaorg/micromamba:2 /bin/micromamba /usr/local/bin/
COPY . /src
RUN /src/tools/package

FROM debian:12-slim
RUN --mount=from=build,source=/src/build,target=/build \
    apt-get update && apt-get install -y --no-install-recommends /build/windlass_*.deb && rm -r /var/lib/apt/lists/*
USER windlass
ENTRYPOINT ["windlass"]
CMD ["start", "--config", "/etc/windlass/windlass.yaml"]
