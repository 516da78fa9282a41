"""From a scan to numbered teeth: pose, sampling, the model folder, clean-up and result files."""
