# `reranker serve`. The context is the repository's root.
ARG PYTHON_IMAGE=docker.io/library/python:3.13-slim
FROM ${PYTHON_IMAGE}

COPY pyproject.toml README.md /tmp/source/
COPY reranker /tmp/source/reranker
RUN python3 -m venv /opt/reranker \
    && /opt/reranker/bin/pip install --no-cache-dir --quiet /tmp/source \
    && rm -r /tmp/source

USER 1000:1000
EXPOSE 9201
ENTRYPOINT ["/opt/reranker/bin/reranker", "serve", "--host", "0.0.0.0"]
