# A runner with every GPU, and an MLflow server on PostgreSQL. See docs/containers.md.
name: gnnbench

x-password: &password ${POSTGRES_PASSWORD:?put POSTGRES_PASSWORD=... in docker/.env}

services:
  runner:
    build:
      context: ..
      dockerfile: docker/Dockerfile
      args:
        VARIANT: ${VARIANT:-cu130}
        TORCH_INDEX: ${TORCH_INDEX:-}
        COMMIT: ${COMMIT:-}
    command: [run, standard]
    user: ${RUN_AS:-1000}
    environment:
      GNNBENCH_TRACKING_URI: http://mlflow:5000
    volumes:
      - type: bind
        source: ${OUT:-../out}
        target: /out
        # Docker would create it for root, and the runner could not write to it.
        bind: {create_host_path: false}
      - cache:/cache
    depends_on:
      mlflow: {condition: service_healthy}
    deploy:
      resources:
        reservations:
          devices:
            - {driver: nvidia, count: all, capabilities: [gpu]}

  mlflow:
    build:
      context: ..
      dockerfile: docker/Dockerfile
      target: mlflow
    command: [server]
    environment:
      PGHOST: postgres
      PGPASSWORD: *password
      MLFLOW_BACKEND_STORE_URI: postgresql+psycopg2://mlflow@/mlflow
      MLFLOW_ARTIFACTS_DESTINATION: /mlartifacts
      MLFLOW_HOST: 0.0.0.0
      MLFLOW_PORT: "5000"
      MLFLOW_WORKERS: "1"
      MLFLOW_SERVER_ALLOWED_HOSTS: mlflow:5000,localhost:*,127.0.0.1:*
      MLFLOW_SERVER_ENABLE_JOB_EXECUTION: "false"
      MLFLOW_DISABLE_TELEMETRY: "true"
      MLFLOW_MODEL_CATALOG_URI: ""
    # The server has no authentication.
    ports: ["127.0.0.1:${PORT:-5000}:5000"]
    volumes: [artifacts:/mlartifacts]
    depends_on:
      postgres: {condition: service_healthy}
    healthcheck:
      test: [CMD, python, -c, "import os, urllib.request as r; r.urlopen('http://127.0.0.1:%s/health' % os.environ['MLFLOW_PORT'])"]
      interval: 5s
      timeout: 5s
      start_period: 90s
    restart: unless-stopped

  postgres:
    image: postgres:17
    environment:
      POSTGRES_USER: mlflow
      POSTGRES_PASSWORD: *password
    volumes: [database:/var/lib/postgresql/data]
    healthcheck:
      # Over TCP: while it sets itself up, the image already answers on its socket.
      test: [CMD, pg_isready, --host=127.0.0.1, --username=mlflow]
      interval: 5s
      timeout: 5s
      start_period: 60s
    restart: unless-stopped

volumes:
  artifacts:
  cache:
  database:
