"""Thin tooth-segmentation models on the toothops kernels. Their public names are in `toothops.models`."""
