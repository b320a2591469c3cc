# OpenSearch with no base image, for machines that reach no image registry.
# build-image.sh makes the context: Debian in rootfs/, and conda-forge's OpenSearch in engine/.
FROM scratch
COPY rootfs/ /
COPY engine/ /opt/engine/

ENV PATH=/usr/bin:/bin \
    LC_ALL=C.UTF-8 \
    OPENSEARCH_JAVA_HOME=/opt/engine/lib/jvm \
    OPENSEARCH_PATH_CONF=/usr/share/opensearch/config

# The data folder is where the official image has it, so the Compose file serves both.
WORKDIR /usr/share/opensearch
RUN cp -r /opt/engine/libexec/opensearch/config . \
    && sed -i /gc.log/d config/jvm.options \
    && mkdir data logs \
    && chown -R 1000:1000 .

USER 1000:1000
EXPOSE 9200
CMD ["/opt/engine/libexec/opensearch/bin/opensearch", \
     "-Ediscovery.type=single-node", \
     "-Ecluster.routing.allocation.disk.threshold_enabled=false", \
     "-Ehttp.host=0.0.0.0", \
     "-Epath.data=/usr/share/opensearch/data", \
     "-Epath.logs=/usr/share/opensearch/logs"]
