# One Elasticsearch node with security off, on loopback only. IMAGE and PORT override the defaults.
#
#   docker compose -f docker/elasticsearch.compose.yml up --wait
#   export RERANKER_URL=http://127.0.0.1:9200
name: reranker-elasticsearch

services:
  elasticsearch:
    image: ${IMAGE:-elasticsearch:9.1.5}
    environment:
      discovery.type: single-node
      cluster.routing.allocation.disk.threshold_enabled: "false"
      xpack.security.enabled: "false"
      ES_JAVA_OPTS: -Xms1g -Xmx1g
    ports:
      - 127.0.0.1:${PORT:-9200}:9200
    volumes:
      - data:/usr/share/elasticsearch/data
    healthcheck:
      test: curl -fs 'http://127.0.0.1:9200/_cluster/health?wait_for_status=yellow&timeout=2s'
      interval: 3s
      retries: 60

volumes:
  data:
