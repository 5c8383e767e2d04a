"""`python -m rlhf_kernels` is the `rlhf-kernels` command."""

from rlhf_kernels.cli import main

if __name__ == "__main__":
    raise SystemExit(main())
