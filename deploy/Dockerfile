# Build from the root of the checkout: docker build -f deploy/Dockerfile -t streamlin:0.3.0 .
FROM python:3.11-slim AS build
WORKDIR /source
COPY . .
RUN python -m venv /opt/streamlin \
    && /opt/streamlin/bin/pip install --no-cache-dir '.[librdkafka,registry]'

FROM python:3.11-slim
COPY --from=build /opt/streamlin /opt/streamlin
RUN useradd --uid 10001 --user-group --create-home --home-dir /var/lib/streamlin streamlin
# A container is reached only off loopback. There, the page and /predict stay shut without a token.
ENV STREAMLIN_HOST=0.0.0.0
ENV PATH=/opt/streamlin/bin:$PATH
ENV NUMBA_CACHE_DIR=/opt/streamlin/kernels
RUN streamlin compile
# A processor that is too old for those kernels compiles its own, onto the volume.
ENV XDG_CACHE_HOME=/var/lib/streamlin/.cache
USER 10001:10001
# `run` keeps its checkpoints in ./streamlin-state.
WORKDIR /var/lib/streamlin
VOLUME /var/lib/streamlin
EXPOSE 8000
ENTRYPOINT ["streamlin"]
CMD ["--help"]
