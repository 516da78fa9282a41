"""Scores of one scan's predicted teeth against the truth: shares from 0 to 1, and distances in millimetres.

Labels are per face or per vertex, and every item counts equally. Items whose true label is -1 are ignored.
"""

from toothops.metrics.challenge import ChallengeScores, challenge_scores
from toothops.metrics.instances import CentroidScores, centroid_scores, instance_centroids, instance_iou
from toothops.metrics.labels import Scores, accuracy, boundary_iou, dice, score, tooth_iou

__all__ = [
    "CentroidScores",
    "ChallengeScores",
    "Scores",
    "accuracy",
    "boundary_iou",
    "centroid_scores",
    "challenge_scores",
    "dice",
    "instance_centroids",
    "instance_iou",
    "score",
    "tooth_iou",
]
