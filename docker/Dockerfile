# Build from the repository's root: docker build -f docker/Dockerfile -t gnnbench .
# docs/containers.md explains the arguments.
ARG BASE_IMAGE=python:3.12-slim-trixie
ARG VARIANT=cu130

FROM ${BASE_IMAGE} AS base
RUN apt-get update \
    && apt-get install -y --no-install-recommends tini \
    && rm -rf /var/lib/apt/lists/* \
    && useradd --uid 1000 gnnbench \
    && install -d -m 1777 /out /cache /project /mlartifacts \
    && python -m venv /opt/venv
# HOME and USER serve a --user that has no entry in /etc/passwd.
ENV PATH=/opt/venv/bin:${PATH} \
    PIP_CONSTRAINT=/opt/constraints.txt \
    PIP_NO_CACHE_DIR=1 \
    PYTHONUNBUFFERED=1 \
    HOME=/tmp \
    USER=gnnbench
COPY constraints.txt /opt/constraints.txt

# The tracking server of compose.yaml, with the same MLflow as the runner.
FROM base AS mlflow
RUN pip install mlflow psycopg2-binary
USER 1000
ENTRYPOINT ["tini", "-s", "--", "mlflow"]

FROM base AS cpu

FROM base AS cuda
# Triton compiles its launchers at run time.
RUN apt-get update \
    && apt-get install -y --no-install-recommends gcc libc6-dev \
    && rm -rf /var/lib/apt/lists/*
ENV NVIDIA_VISIBLE_DEVICES=all \
    NVIDIA_DRIVER_CAPABILITIES=compute,utility \
    GNNBENCH_EXPECT_CUDA=1

FROM cuda AS cu130

FROM cuda AS cu126

FROM ${VARIANT} AS runner
ARG VARIANT
ARG TORCH_INDEX=""
RUN pip install ${TORCH_INDEX:+--extra-index-url "$TORCH_INDEX"} torch \
    && build=$(python -W ignore -c "import torch; v = torch.version.cuda; print('cu' + v.replace('.', '') if v else 'cpu')") \
    && if [ "$build" != "$VARIANT" ]; then \
        echo "pip chose torch's $build build. Set TORCH_INDEX to PyTorch's wheel index for $VARIANT." >&2; exit 1; \
    fi

# Dependencies first, so that editing the source rebuilds only the last layer.
COPY pyproject.toml /src/
RUN python -c "import sys, tomllib; p = tomllib.load(sys.stdin.buffer)['project']; \
print(*p['dependencies'], *sum(p['optional-dependencies'].values(), []), sep='\n')" </src/pyproject.toml >/src/requirements.txt \
    && pip install -r /src/requirements.txt
COPY . /src
RUN pip install --no-deps /src \
    && install -m 755 /src/docker/gnnbench /usr/local/bin/gnnbench \
    && rm -rf /src

ARG IMAGE=gnnbench:${VARIANT}
ARG COMMIT=""
ENV GNNBENCH_IMAGE=${IMAGE} \
    GNNBENCH_COMMIT=${COMMIT} \
    GNNBENCH_OUT=/out \
    GNNBENCH_CACHE=/cache
USER 1000
WORKDIR /project
# As process 1, gnnbench would not see a SIGTERM until it had finished starting.
ENTRYPOINT ["tini", "-s", "--", "/usr/local/bin/gnnbench"]
CMD ["--help"]
