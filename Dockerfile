FROM python:3.11-slim-trixie AS build
WORKDIR /src
COPY pyproject.toml constraints.txt README.md LICENSE ./
COPY ledger ledger
COPY api api
COPY alembic alembic
RUN python3 -m venv /opt/quota-ledger \
 && /opt/quota-ledger/bin/pip install --no-cache-dir --constraint constraints.txt ".[service]"

FROM python:3.11-slim-trixie
# For `backup` and `restore`, which need the major version that the server has.
ARG POSTGRES_MAJOR=17
RUN apt-get update \
 && apt-get install --yes --no-install-recommends "postgresql-client-$POSTGRES_MAJOR" \
 && rm -rf /var/lib/apt/lists/*
# With no home, a container that lacks its database URL fails, rather than keep a ledger that dies with it.
RUN useradd --uid 10001 --no-create-home --home-dir /nonexistent quota-ledger \
 && install --directory --owner quota-ledger --mode 700 /backups
COPY --from=build /opt/quota-ledger /opt/quota-ledger
ENV PATH=/opt/quota-ledger/bin:$PATH PYTHONUNBUFFERED=1
USER 10001
EXPOSE 8400
HEALTHCHECK --interval=10s --timeout=10s --start-period=60s \
    CMD ["python3", "-c", "import urllib.request as web; web.urlopen('http://127.0.0.1:8400/readyz')"]
ENTRYPOINT ["quota-ledger"]
CMD ["serve", "--host", "0.0.0.0"]
