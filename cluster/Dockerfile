# From the checkout: docker build --file cluster/Dockerfile --tag ragirl:0.2.0 .
FROM python:3.11-slim

# KubeRay's health probes call wget.
RUN apt-get update \
    && apt-get install --yes --no-install-recommends wget \
    && rm -rf /var/lib/apt/lists/*

COPY pyproject.toml constraints.txt README.md LICENSE /src/
COPY jobs /src/jobs
COPY ragirl_ray /src/ragirl_ray
RUN pip install --no-cache-dir --constraint /src/constraints.txt '/src[sp500]'

ENV RAY_USAGE_STATS_ENABLED=0 RAY_idle_worker_killing_time_threshold_ms=600000
RUN useradd --create-home --uid 1000 ray
USER ray
WORKDIR /home/ray
