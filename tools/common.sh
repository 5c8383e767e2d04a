# Shared by the scripts beside it, which the Makefile runs with its virtual environment on PATH.
set -euo pipefail
root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)

# Lets the virtual environment $1 import the Makefile's packages (torch, pytest), but not its
# editable rlhf_kernels, whose hook is only run in its own environment.
borrow_packages() {
  site_of python >"$(site_of "$1/bin/python")/borrowed.pth"
}

site_of() { "$1" -c 'import sysconfig; print(sysconfig.get_path("platlib"))'; }

# Builds the checkout into a virtual environment $1/env that borrows the rest. Further arguments
# go to CMake.
build_environment() {
  python -m venv --without-pip "$1/env"
  borrow_packages "$1/env"
  build_into "$1/cmake" "$(site_of "$1/env/bin/python")" -DPython_EXECUTABLE="$1/env/bin/python" "${@:2}"
}

# Fails unless Python $1 takes the extension from under the folder $2.
expect_extension_in() {
  "$1" -c 'import sys, rlhf_kernels._core as core
assert core.__file__.startswith(sys.argv[1]), core.__file__' "$2"
}

# Runs adaptive KL shaping on the real rollouts with the command in the virtual environment $1.
expect_demo() {
  "$1/bin/rlhf-kernels" shape "$root/examples/sentiment.jsonl" --beta 0.1 --kl-target 0.2 |
    "$1/bin/python" -c 'import json, sys
result = json.load(sys.stdin)
assert (result["mean_kl"], result["updated_beta"]) == (0.5342, 0.15), result'
  "$1/bin/rlhf-kernels" info
}

enter_temporary_folder() {
  work=$(mktemp -d)
  trap 'rm -rf "$work"' EXIT
  cd "$work"
}

# Installs the Debian package $2 unless there is a command $1.
need_command() {
  command -v "$1" >/dev/null && return
  local apt=(apt-get -qq --no-install-recommends --yes)
  [[ $EUID == 0 ]] || apt=(sudo "${apt[@]}")
  "${apt[@]}" update
  "${apt[@]}" install "$2" >/dev/null
}

# Builds in the folder $1 without pip, and puts the package into the folder $2. Further arguments
# go to CMake.
build_into() {
  cmake -S "$root" -B "$1" -G Ninja --log-level=WARNING -DCMAKE_BUILD_TYPE=Release \
    -DSKBUILD_PROJECT_VERSION=0 -Dpybind11_DIR="$(python -m pybind11 --cmakedir)" \
    -DCMAKE_INSTALL_PREFIX="$2" "${@:3}"
  rm -rf "$2/rlhf_kernels"
  cp -r "$root/python/rlhf_kernels" "$2"
  MAKEFLAGS= cmake --build "$1" --target install -- --quiet
}
