"""Studies of accuracy, each one resumable command."""
