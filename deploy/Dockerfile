# Build from the repository's root: docker build -f deploy/Dockerfile -t IMAGE .
# For another processor, add --platform linux/arm64 or linux/amd64. It is cross-compiled, with no emulation.
FROM --platform=$BUILDPLATFORM rust:1.95-bookworm AS build
ARG TARGETARCH
WORKDIR /src
COPY . .
RUN deploy/add-target.sh "$TARGETARCH" && deploy/build-static.sh /out "$TARGETARCH"

# The binary is static and has the time zones built in.
FROM scratch
COPY --from=build /out/pod-reaper /pod-reaper
USER 65532:65532
EXPOSE 8080
ENTRYPOINT ["/pod-reaper"]
