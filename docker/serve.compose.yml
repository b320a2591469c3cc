# `reranker serve`, on loopback only. ENGINE_URL, POLICY, WORKERS and SERVE_PORT set it up.
#
#   docker compose -f docker/opensearch.compose.yml -f docker/serve.compose.yml up --wait
#   curl 'http://127.0.0.1:9201/_search?q=rye'
name: reranker-serve

services:
  reranker:
    build:
      context: ..
      dockerfile: docker/serve.Dockerfile
    command: ["--policy", "${POLICY:-clipped}", "--workers", "${WORKERS:-2}"]
    environment:
      RERANKER_URL: ${ENGINE_URL:-http://opensearch:9200}
    ports:
      - 127.0.0.1:${SERVE_PORT:-9201}:9201
    healthcheck:
      test: python3 -c "import urllib.request as r; r.urlopen('http://127.0.0.1:9201/_reranker/health')"
      interval: 3s
      retries: 60
    stop_grace_period: 35s
