# docker build -t orrery .                              a server: its own key, TLS only
# docker build -t orrery:emulator --target emulator .   stands in for Microsoft's emulator in tests

FROM rust:1.95-slim-bookworm AS build
WORKDIR /source
COPY . .
RUN cargo build --locked --release --package orrery \
    && install -D -s target/release/orrery /image/usr/local/bin/orrery \
    && install -D "/lib/$(uname -m)-linux-gnu/libgcc_s.so.1" /image/lib/libgcc_s.so.1 \
    && install -D -m 644 /etc/ssl/certs/ca-certificates.crt /image/etc/ssl/certs/ca-certificates.crt

FROM busybox:1.37-glibc AS base
COPY --from=build /image/ /
RUN addgroup -g 10001 orrery && adduser -D -u 10001 -G orrery orrery && mkdir /data && chown orrery:orrery /data
USER 10001:10001
# The data folder is ./orrery-data, where `docker exec NAME orrery backup FILE` also finds the key.
WORKDIR /data
VOLUME /data
ENV ORRERY_BIND=0.0.0.0
ENV ORRERY_QUIET=true
EXPOSE 8081 10255 10350 8901 8902 5433
HEALTHCHECK --interval=10s --start-period=60s \
    CMD wget -q -O /dev/null "http://127.0.0.1:${ORRERY_SQL_PORT:-${PORT:-8081}}/ready"
ENTRYPOINT ["orrery"]
CMD ["serve"]

FROM base AS emulator
ENV ORRERY_EMULATOR=true
ENV ORRERY_ALLOW_PUBLISHED_KEYS=true
ENV ORRERY_ALLOW_PLAINTEXT=true
ENV ORRERY_DURABILITY=buffered
# Testcontainers for Python copies the certificate out of the container from this path.
ENV ORRERY_CERTIFICATE_COPY=/tmp/cosmos/appdata/.system/profiles/Client/AppData/Local/CosmosDBEmulator/emulator.pem
RUN mkdir -p "$(dirname "$ORRERY_CERTIFICATE_COPY")"

FROM base AS server
