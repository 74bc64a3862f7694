# Builds from source. To use a static binary of your own instead, put it alone in a folder and run:
#   docker build --build-arg BINARY_FROM=prebuilt -f Dockerfile FOLDER
ARG BINARY_FROM=source

FROM rust:1.95-bookworm AS source
WORKDIR /build
COPY Cargo.toml Cargo.lock ./
COPY src src
# Cargo wants to see the targets that the manifest names.
COPY tests tests
COPY benches benches
RUN cargo rustc --locked --release --bin drainguard -- -C target-feature=+crt-static \
    && cp target/release/drainguard /drainguard

FROM scratch AS prebuilt
COPY drainguard /drainguard

FROM ${BINARY_FROM} AS binary

FROM scratch
COPY --from=binary /drainguard /drainguard
USER 65532:65532
ENTRYPOINT ["/drainguard"]
