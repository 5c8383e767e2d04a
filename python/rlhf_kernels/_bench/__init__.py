"""What `rlhf-kernels bench` measures, and how. The repository's `bench/` builds on it."""
