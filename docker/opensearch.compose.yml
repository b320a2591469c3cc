# One OpenSearch node with security off, on loopback only. IMAGE and PORT override the defaults.
#
#   docker compose -f docker/opensearch.compose.yml up --wait
#   export RERANKER_URL=http://127.0.0.1:9200
name: reranker-opensearch

services:
  opensearch:
    image: ${IMAGE:-docker.io/opensearchproject/opensearch:3.5.0}
    environment:
      discovery.type: single-node
      cluster.routing.allocation.disk.threshold_enabled: "false"
      DISABLE_SECURITY_PLUGIN: "true"
      DISABLE_INSTALL_DEMO_CONFIG: "true"
      OPENSEARCH_JAVA_OPTS: -Xms1g -Xmx1g
    ports:
      - 127.0.0.1:${PORT:-9200}:9200
    volumes:
      - data:/usr/share/opensearch/data
    healthcheck:
      test: curl -fs 'http://127.0.0.1:9200/_cluster/health?wait_for_status=yellow&timeout=2s'
      interval: 3s
      retries: 60

volumes:
  data:
