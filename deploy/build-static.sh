#!/bin/sh
# Builds the static binary of the image into a folder: build-static.sh FOLDER [amd64|arm64]
set -eu
folder=${1:?name the folder to put the binary in}
host=$(rustc --print host-tuple)
case ${2:-} in
  "") target=$host ;;
  amd64) target=x86_64-unknown-linux-gnu ;;
  arm64) target=aarch64-unknown-linux-gnu ;;
  *) echo "cannot build for $2; name amd64 or arm64" >&2 && exit 2 ;;
esac
RUSTFLAGS="-C target-feature=+crt-static"
[ "$target" = "$host" ] || RUSTFLAGS="$RUSTFLAGS -C linker=${target%%-*}-linux-gnu-gcc"
export RUSTFLAGS
# With --target, the flags leave build scripts and proc macros alone.
cargo build --locked --release --package pod-reaper --target "$target"
install -D "${CARGO_TARGET_DIR:-target}/$target/release/pod-reaper" "$folder/pod-reaper"
