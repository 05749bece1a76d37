# From the repository's root: docker build -f deploy/Dockerfile -t weir:0.1.0 .

FROM rust:1.95-bookworm AS build
RUN apt-get update && apt-get install -y --no-install-recommends cmake protobuf-compiler
WORKDIR /source
COPY . .
RUN --mount=type=cache,target=/usr/local/cargo/registry \
    --mount=type=cache,target=/source/target \
    cargo build --locked --release && install -s target/release/weir /weir

FROM debian:bookworm-slim
# The roots that verify cloud storage.
COPY --from=build /etc/ssl/certs/ca-certificates.crt /etc/ssl/certs/
COPY --from=build /weir /usr/local/bin/
# A number, so that Kubernetes can check runAsNonRoot.
USER 10001:10001
WORKDIR /tmp
EXPOSE 50051 50052 8080
ENTRYPOINT ["weir"]
CMD ["--help"]
