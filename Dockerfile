# See docs/reference/docker.md.
ARG RUST_IMAGE=rust:1.95-trixie
# It needs bash, coreutils, and a C library no older than the Rust image's.
ARG RUNTIME_IMAGE=debian:trixie-slim

FROM ${RUST_IMAGE} AS build
ARG PROFILE=release
WORKDIR /src
COPY . .
RUN cargo install --locked --path . --profile "$PROFILE" --root /out

FROM ${RUNTIME_IMAGE}
COPY --from=build /etc/ssl/certs/ca-certificates.crt /etc/ssl/certs/
COPY --from=build /out/bin/convoke /usr/local/libexec/
COPY docker/bin/ /usr/local/bin/
COPY docker/config/ /etc/convoke/
# A new volume takes the owner of the folder that it covers.
RUN chmod -R a+rX /usr/local/bin /etc/convoke \
    && install -d -o 10001 -g 10001 -m 700 /data /run/cluster
ENV HOME=/data CONVOKE_CONFIG=/etc/convoke/convoke.toml CONVOKE_LOOM=/data/loom.db
# The container is the boundary, and the system can't confine `bash` within it.
ENV CONVOKE_CONTAINED=1
USER 10001:10001
WORKDIR /data
VOLUME /data
EXPOSE 7420
HEALTHCHECK --interval=5s --timeout=5s --start-period=30s CMD ["convoke-health"]
ENTRYPOINT ["convoke"]
CMD ["serve", "--listen", "0.0.0.0:7420"]
