"""`make gpu-check`: builds, tests, sanitizes and times the CUDA kernels on a GPU. See docs/cuda-kernels.md."""
