# Shared by the scripts beside it, which the Makefile runs with its virtual environment on PATH.
set -euo pipefail
root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)

# Lets the virtual environment $1 import the Makefile's packages (torch, pytest), but not its
# editable rlhf_kernels, whose hook is only run in its own environment.
borrow_packages() {
  local find='import sysconfig; print(sysconfig.get_path("platlib"))'
  python -c "$find" >"$("$1/bin/python" -c "$find")/borrowed.pth"
}

# Installs the checkout, not editable, into a new virtual environment $1 that borrows the rest.
# Further arguments go to pip.
install_into() {
  local env=$1
  python -m venv --without-pip "$env"
  pip install --quiet --no-deps --no-build-isolation --ignore-installed --prefix "$env" "${@:2}" "$root"
  sed -i "1s|.*|#!$env/bin/python|" "$env/bin/rlhf-kernels"
  borrow_packages "$env"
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
