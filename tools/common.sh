# shellcheck shell=bash
# Shared functions for the scripts in this directory. Sourcing this file changes to the root of the checkout.
#
#   BUILD_DIR                   the build directory; default: build
#   CMAKE_OPTIONS               additional options for CMake, such as -DWINDLASS_SANITIZE=address,undefined
#   CMAKE_BUILD_PARALLEL_LEVEL  the number of parallel compiler jobs; default: one per core
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/.."
source tools/toolchain.sh

build_dir=${BUILD_DIR:-build}
jobs=${CMAKE_BUILD_PARALLEL_LEVEL:-$(nproc)}
export CCACHE_SLOPPINESS=pch_defines,time_macros # For precompiled headers.
node_packages=(runtime/client/typescript docs/examples tests/js)

build_packages=(
  binutils ca-certificates ccache libc6-dev ninja-build pkgconf
  libboost-dev libcaf-dev libcli11-dev libhiredis-dev libmsgpack-cxx-dev libsimdjson-dev
  libspdlog-dev libssl-dev liburiparser-dev libyaml-cpp-dev nlohmann-json3-dev prometheus-cpp-dev zlib1g-dev
)

# Installs the Debian packages that the build needs, and the packages in the arguments.
install_packages() {
  local package missing=() as_root=()
  for package in "${build_packages[@]}" "$@"; do
    [[ $(dpkg-query --show --showformat '${db:Status-Status}\n' "$package" 2>&1) == installed* ]] || missing+=("$package")
  done
  ((${#missing[@]} > 0)) || return 0
  ((EUID == 0)) || as_root=(sudo)
  echo "Installing ${missing[*]}"
  "${as_root[@]}" apt-get update -qq
  "${as_root[@]}" env DEBIAN_FRONTEND=noninteractive apt-get install -qq --no-install-recommends "${missing[@]}"
}

# Installs the npm dependencies and linters of the TypeScript client, the examples and the status page's test.
install_node_packages() {
  local package
  require_node
  for package in "${node_packages[@]}"; do
    [[ $package/node_modules/.package-lock.json -nt $package/package-lock.json ]] ||
      npm ci --prefix "$package" --no-audit --no-fund
  done
}

configure() {
  local options
  require_compiler
  read -ra options <<<"${CMAKE_OPTIONS:-}"
  CMAKE_GENERATOR=Ninja cmake -S . -B "$build_dir" --log-level=WARNING -DCMAKE_CXX_COMPILER_LAUNCHER=ccache "${options[@]}"
}

build_target() {
  configure
  cmake --build "$build_dir" --target "$1" --parallel "$jobs"
}
