"""Source training and adaptation, on one resumable loop."""
