# From the repository's root: docker build -f deploy/container/Dockerfile -t decodewatch .
FROM rust:1.95-bookworm AS build
WORKDIR /src
COPY . .
RUN cargo build --release --locked

# Not an image without a shell: the sidecar's restart loop and the merge Job need one.
FROM debian:bookworm-slim
COPY --from=build /etc/ssl/certs/ca-certificates.crt /etc/ssl/certs/
COPY --from=build /src/LICENSE /usr/share/doc/decodewatch/copyright
COPY --from=build /src/target/release/decodewatch /usr/bin/
RUN install -d -o 65532 -g 65532 /var/lib/decodewatch
# A number, so that Kubernetes can tell that it is not root.
USER 65532:65532
ENV DECODEWATCH_LISTEN=:9847 STATE_DIRECTORY=/var/lib/decodewatch
EXPOSE 9847
ENTRYPOINT ["decodewatch"]
CMD ["run"]
