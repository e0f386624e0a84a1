# Build from the root of the checkout: docker build -f docker/Dockerfile -t streamrec .

FROM python:3.13-slim AS build
WORKDIR /src
COPY pyproject.toml constraints.txt README.md ./
COPY topics topics
COPY streamrec streamrec
RUN python -m venv /opt/streamrec \
    && /opt/streamrec/bin/pip install --no-cache-dir --constraint constraints.txt '.[backup,registry,web]'

FROM python:3.13-slim
# A new volume takes its owner from the folder that it is mounted on.
RUN useradd --uid 10001 --user-group --no-create-home --home-dir /var/lib/streamrec streamrec \
    && install -d -o streamrec -g streamrec /var/lib/streamrec
COPY --from=build /opt/streamrec /opt/streamrec

# Compiled kernels share the volume with the checkpoints, so a new container starts warm.
ENV PATH=/opt/streamrec/bin:$PATH \
    STREAMREC_STATE_DIR=/var/lib/streamrec/state \
    XDG_CACHE_HOME=/var/lib/streamrec/cache
VOLUME /var/lib/streamrec
WORKDIR /var/lib/streamrec
# By number, so that Kubernetes can verify runAsNonRoot.
USER 10001:10001

ENTRYPOINT ["streamrec"]
CMD ["run"]
