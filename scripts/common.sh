# shellcheck shell=bash
# Set-up shared by the scripts. Sourcing it enters the project's root.

set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/.."

# The peers report their use over the network unless told not to.
export ORT_DISABLE_TELEMETRY=1 OPENVINO_TELEMETRY_OPTOUT=1

# Without its bytecode, PyTorch takes several times as long to import.
unset PYTHONDONTWRITEBYTECODE

heading() { printf '\n== %s\n' "$*"; }

fail() {
  echo "error: $*" >&2
  exit 1
}

as_root() {
  if ((EUID == 0)); then "$@"; else sudo "$@"; fi
}

is_debian_12() {
  grep -qsx 'ID=debian' /etc/os-release && grep -qsx 'VERSION_ID="12"' /etc/os-release
}

# Takes a Debian package, as PACKAGE or PACKAGE=PROGRAM.
is_present() {
  if [[ $1 == *=* ]]; then
    command -v "${1#*=}" >/dev/null
  elif command -v dpkg-query >/dev/null; then
    [[ $(dpkg-query -W -f '${db:Status-Status}\n' "$1" 2>/dev/null) =~ (^|$'\n')installed ]]
  fi # Without dpkg, it is CMake that names a missing library.
}

require_packages() {
  local entry missing=()
  for entry; do
    is_present "$entry" || missing+=("${entry%=*}")
  done
  ((${#missing[@]})) || return 0

  is_debian_12 || fail "install these, named as in Debian 12, and run again: ${missing[*]}"
  heading "Installing ${missing[*]}"
  # A broken third-party source fails the update but not the installation.
  as_root apt-get update -qq || echo "warning: apt-get update failed" >&2
  as_root env DEBIAN_FRONTEND=noninteractive \
    apt-get install -y -qq --no-install-recommends "${missing[@]}"
}

require_toolchain() {
  require_packages cmake=cmake ninja-build=ninja ccache=ccache pkgconf=pkg-config \
    clang-22=clang-22 lld-22 liblld-22-dev llvm-22-dev llvm-22-tools \
    libmlir-22-dev mlir-22-tools libomp-22-dev libpolly-22-dev libisl-dev libdnnl-dev \
    libonnx-dev libprotobuf-dev libfst-dev zlib1g-dev libzstd-dev
}

require_venv() {
  require_packages python3=python3 python3-dev python3-venv
  [[ -x .venv/bin/python && -x .venv/bin/pip ]] || python3 -m venv .venv
  if ! cmp -s requirements-dev.txt .venv/installed.txt; then
    heading "Installing Python packages in .venv"
    .venv/bin/python -m pip install --quiet --disable-pip-version-check --no-compile \
      -r requirements-dev.txt
    cp requirements-dev.txt .venv/installed.txt
  fi
  local packages
  packages=$(.venv/bin/python -c 'import sysconfig; print(sysconfig.get_path("purelib"))')
  echo "$PWD/build/python" >"$packages/rnnc.pth"
}

build() {
  heading "Building"
  local options=()
  if [[ -x .venv/bin/python ]]; then
    options+=("-DPython_EXECUTABLE=$PWD/.venv/bin/python")
  fi
  # Unlike -G, the variable lets an existing build keep its generator.
  CMAKE_GENERATOR=Ninja cmake -B build --log-level=WARNING "${options[@]}"
  cmake --build build --parallel "$(nproc)"
}
