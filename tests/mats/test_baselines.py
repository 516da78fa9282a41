import math

import torch

from python_models.mats.baselines import centroid_sums, class_weighted_entropy, nearest_centroid


def test_rare_classes_weigh_most_and_impossible_ones_nothing():
    logits = torch.tensor([[[0.5, 0.25, 0.25]]]).log()
    entropy = class_weighted_entropy(logits, torch.tensor([[0.8, 0.2, 0.0]]))
    assert math.isclose(entropy, -0.2 * 0.5 * math.log(0.5) - 0.8 * 0.25 * math.log(0.25), rel_tol=1e-6)


def test_centroids_overrule_a_wrong_prediction():
    features = torch.tensor([[1.0, 0], [2, 0], [3, 0.1], [0, 1], [0, 2]])
    centroids = centroid_sums(features, 5 * torch.eye(3)[[0, 0, 1, 1, 1]])
    assert not centroids[2].any()
    labels = nearest_centroid(features.expand(2, -1, -1), centroids, torch.tensor([[1.0, 1, 1], [0, 1, 1]]))
    assert labels.tolist() == [[0, 0, 0, 1, 1], [1] * 5]
