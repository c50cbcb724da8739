# Build from the repository's root: docker build -f deploy/Dockerfile -t IMAGE .
FROM rust:1.95-bookworm AS build
WORKDIR /src
COPY . .
RUN deploy/build-static.sh /out

# The binary is static and has the time zones built in.
FROM scratch
COPY --from=build /out/pod-reaper /pod-reaper
USER 65532:65532
EXPOSE 8080
ENTRYPOINT ["/pod-reaper"]
