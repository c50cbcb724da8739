#!/bin/sh
# Builds the static binary of the image into a folder: build-static.sh FOLDER
set -eu
folder=${1:?name the folder to put the binary in}
# With --target, the flag leaves build scripts and proc macros alone.
target=$(rustc --print host-tuple)
RUSTFLAGS="-C target-feature=+crt-static" cargo build --locked --release --package pod-reaper --target "$target"
install -D "${CARGO_TARGET_DIR:-target}/$target/release/pod-reaper" "$folder/pod-reaper"
