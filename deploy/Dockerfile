# From the repository's root: docker build -f deploy/Dockerfile -t context-gateway .
FROM python:3.11-slim AS build
ARG EXTRAS=postgres
WORKDIR /src
COPY pyproject.toml constraints.txt README.md ./
COPY gateway gateway
COPY middleware middleware
RUN python -m venv /opt/context-gateway \
 && /opt/context-gateway/bin/pip install --no-cache-dir -c constraints.txt ".[$EXTRAS]"

FROM python:3.11-slim
RUN useradd --uid 10001 --home-dir /data --create-home --shell /usr/sbin/nologin gateway
COPY --from=build /opt/context-gateway /opt/context-gateway
ENV PATH=/opt/context-gateway/bin:$PATH \
    CONTEXT_GATEWAY_HOST=0.0.0.0 \
    CONTEXT_GATEWAY_PORT=8400
USER 10001
# The SQLite file goes in the working directory, unless --db or the settings name another.
WORKDIR /data
VOLUME /data
EXPOSE 8400
HEALTHCHECK --interval=15s --timeout=5s --start-period=30s \
    CMD ["python", "-c", "import os, http.client as h; c = h.HTTPConnection('127.0.0.1', int(os.environ['CONTEXT_GATEWAY_PORT'])); c.request('GET', '/healthz'); exit(c.getresponse().status != 200)"]
ENTRYPOINT ["context-gateway"]
CMD ["serve"]
