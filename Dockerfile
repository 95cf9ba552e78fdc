# docs/guides/install.md says how to run the image.
FROM rust:1.95-bookworm AS build
WORKDIR /source
COPY . .
RUN cargo install --locked --path cli --root /staged && strip /staged/bin/esker

FROM debian:12-slim
# The authorities by which an object store is trusted.
COPY --from=build /etc/ssl/certs/ca-certificates.crt /etc/ssl/certs/
COPY --from=build /staged/bin/esker /usr/bin/
COPY packaging/esker.toml /etc/esker/
RUN useradd --uid 7420 --user-group --home-dir /var/lib/esker esker \
    && install -d -o esker -g esker /var/lib/esker /run/esker
USER 7420:7420
VOLUME /var/lib/esker
HEALTHCHECK CMD ["esker", "status"]
ENTRYPOINT ["esker"]
CMD ["serve", "--config", "/etc/esker/esker.toml"]
