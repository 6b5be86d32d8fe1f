#!/usr/bin/env bash
# Builds for clusters without root or Rust, into dist/. Both forms need only glibc 2.17.
# Usage: package.sh wheel|binary
set -euo pipefail
cd "$(dirname "$0")/.."
case "${1:-}" in wheel | binary) ;; *) echo "usage: $0 wheel|binary" >&2 && exit 2 ;; esac

tools=target/packaging
[ -d "$tools" ] || python3 -m venv "$tools"
"$tools/bin/pip" install --quiet maturin==1.16.0 ziglang==0.17.1
rm -f dist/crashdive-*.whl
PATH="$PWD/$tools/bin:$PATH" maturin build --release --locked --zig --compatibility manylinux2014 --out dist

if [ "$1" = binary ]; then
  python3 -m zipfile --extract dist/crashdive-*.whl "$tools/unpacked"
  install -m 755 "$tools"/unpacked/crashdive-*.data/scripts/crashdive dist/crashdive
  rm -r "$tools/unpacked"
  echo "Built dist/crashdive"
fi
