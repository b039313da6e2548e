# A cluster worker. From the repository's root:  docker build -f docker/Dockerfile .
FROM python:3.13-slim AS build
RUN python -m venv /opt/iterion
WORKDIR /source
COPY pyproject.toml requirements.txt README.md LICENSE ./
COPY iterion_temporal iterion_temporal
COPY workflows workflows
COPY activities activities
# Add claude or codex to run those agent CLIs.
ARG EXTRAS=otel
RUN /opt/iterion/bin/pip install --no-cache-dir --constraint requirements.txt ".[${EXTRAS}]"

FROM python:3.13-slim
RUN apt-get update \
    && apt-get install --yes --no-install-recommends curl git jq tini \
    && rm -rf /var/lib/apt/lists/* \
    && useradd --create-home --uid 10001 iterion \
    && install --directory --owner iterion --group iterion /workspace
COPY --from=build /opt/iterion /opt/iterion
ENV PATH=/opt/iterion/bin:$PATH
USER 10001
WORKDIR /workspace
# Commands run detached from the worker, so something else must reap them.
ENTRYPOINT ["tini", "--", "iterion"]
CMD ["worker"]
