# From the repository's root: docker build -f deploy/Dockerfile -t weir:0.1.0 .

# Both are Debian, of one release. The first also has Rust and a C compiler.
ARG BUILD_IMAGE=docker.io/library/rust:1.95-bookworm
ARG BASE_IMAGE=docker.io/library/debian:bookworm-slim

FROM $BUILD_IMAGE AS build
RUN apt-get update && apt-get install -y --no-install-recommends libprotobuf-dev protobuf-compiler
WORKDIR /source
COPY . .
RUN --mount=type=cache,target=/usr/local/cargo/registry \
    --mount=type=cache,target=/source/target \
    cargo build --locked --release && install -s target/release/weir /weir

FROM $BASE_IMAGE
# The roots that verify cloud storage.
COPY --from=build /etc/ssl/certs/ca-certificates.crt /etc/ssl/certs/
COPY --from=build /weir /usr/local/bin/
# A number, so that Kubernetes can check runAsNonRoot.
USER 10001:10001
WORKDIR /tmp
EXPOSE 50051 50052 8080
ENTRYPOINT ["weir"]
CMD ["--help"]
