# From the repository's root:  docker build --file deploy/Dockerfile --tag scorewatch .
FROM python:3.11-slim AS build
# Beside notify, which is always there. Such as: --build-arg EXTRAS=kafka,sql
ARG EXTRAS=""
WORKDIR /build
COPY pyproject.toml README.md requirements-dev.lock ./
COPY src src
# As a constraint, the lock pins the tested versions and installs no development tool.
RUN python -m venv /opt/scorewatch \
    && /opt/scorewatch/bin/pip install --no-cache-dir --constraint requirements-dev.lock ".[notify${EXTRAS:+,$EXTRAS}]"

FROM python:3.11-slim
RUN groupadd --gid 10001 scorewatch \
    && useradd --uid 10001 --gid 10001 --no-create-home --home-dir /tmp --shell /usr/sbin/nologin scorewatch \
    && install --directory --owner 10001 --group 10001 /data
COPY --from=build /opt/scorewatch /opt/scorewatch
ENV PATH=/opt/scorewatch/bin:$PATH PYTHONUNBUFFERED=1 SCOREWATCH_DATA_DIR=/data
# A number, so that Kubernetes can tell that it is not root.
USER 10001:10001
WORKDIR /tmp
VOLUME /data
EXPOSE 8790
# Nothing answers until the store is loaded. http.client, unlike urllib, ignores a proxy in the environment.
HEALTHCHECK --interval=15s --timeout=10s --start-period=15m CMD ["python", "-c", \
    "import http.client as h; c = h.HTTPConnection('127.0.0.1', 8790); c.request('GET', '/readyz'); exit(c.getresponse().status != 200)"]
ENTRYPOINT ["scorewatch"]
# On this address it refuses to start without SCOREWATCH_TOKEN.
CMD ["serve", "--host", "0.0.0.0"]
