"""What `toothops profile` and the benchmarks share: workloads, their least cost, and the machine's limits."""
