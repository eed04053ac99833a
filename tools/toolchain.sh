# shellcheck shell=bash
# GCC, CMake and Node.js must be newer than Debian's. A missing one is installed from conda-forge in this checkout.
toolchain=$PWD/build-toolchain
PATH=$toolchain/bin:$PATH

# require_tool PACKAGE VERSION COMMAND...: installs PACKAGE unless the first COMMAND has at least VERSION. Only the
# commands are added to PATH, so that CMake still finds Debian's libraries.
require_tool() {
  local installed_version command prefix=$toolchain/$1
  installed_version=$(${3%% *} --version 2>/dev/null | grep -oE '[0-9]+(\.[0-9]+)+' | head -n 1) || :
  dpkg --compare-versions "$installed_version" lt "$2" || return 0
  if ! command -v micromamba >/dev/null; then
    echo "windlass needs ${3%% *} $2 and found ${installed_version:-none}." \
      "Install it, or install micromamba so that this script can download it." >&2
    exit 1
  fi
  micromamba create --yes --prefix "$prefix" --override-channels --channel conda-forge "$1=$2"
  for command in "${@:3}"; do
    printf '#!/bin/bash\nexec %q/bin/%s "$@"\n' "$prefix" "$command" |
      install -D /dev/stdin "$toolchain/bin/${command%% *}"
  done
  hash -r
}

require_compiler() {
  # Without --sysroot, conda-forge's compiler uses its own C library.
  [[ -v CXX ]] || require_tool gxx 16 'c++ --sysroot=/'
  require_tool cmake 4.4 cmake cpack ctest
}

require_node() {
  require_tool nodejs 26 node npm
}

# Prints the CMake options for clang with GCC's standard library.
clang_options() {
  echo "-DCMAKE_CXX_COMPILER=clang++-22 -DCMAKE_DISABLE_PRECOMPILE_HEADERS=ON" \
    "-DCMAKE_CXX_FLAGS=--gcc-install-dir=$(dirname "$(realpath "$("${CXX:-c++}" -print-libgcc-file-name)")")"
}
