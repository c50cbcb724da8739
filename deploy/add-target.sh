#!/bin/sh
# Installs what build-static.sh needs on Debian to build for another processor: add-target.sh amd64|arm64
set -eu
case ${1:?name the processor} in
  "$(dpkg --print-architecture)") exit ;;
  amd64) processor=x86_64 ;;
  arm64) processor=aarch64 ;;
  *) echo "cannot build for $1; name amd64 or arm64" >&2 && exit 2 ;;
esac
apt-get update -qq
apt-get install -y -qq --no-install-recommends "crossbuild-essential-$1"
rustup target add "$processor-unknown-linux-gnu"
