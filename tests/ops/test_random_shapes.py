"""Every op and layer against its reference, on seeded random arguments."""

import torch
from torch.testing import assert_close

import toothops
from tests.nn import test_layers
from tests.ops.clouds import assert_identical, assert_same_gradients, run_both
from tests.ops.draws import FLOATS, random_cases
from tests.ops.test_assign import COSTS, assert_optimal
from tests.ops.test_mats_loss import check as check_loss
from tests.ops.test_neighbors import assert_exact_up_to_rounding
from tests.variants import each_variant, sized
from toothops.reference.layers import ACTIVATIONS
from toothops.reference.mats_loss import SIMILARITIES

WIDE = [torch.float32, torch.float64]
UNROUNDED = ["lattice", "equal"]  # small integers


def radius_for(draw, points):
    """Nothing, everything, or the distance of some pair, which then lies on the ball's rim."""
    gaps = points.flatten(0, 1)[:20].double().diff(dim=0).norm(dim=1).nan_to_num().tolist()
    return draw.choice([0, torch.inf, *gaps[:6]])


def check_searches(device, draw, queries, points):
    (batch, count), k = points.shape[:2], draw.size(draw.choice([20, 70, sized(300, 70)]), 1)
    lengths = {"query_lengths": draw.lengths(batch, queries.shape[1]), "point_lengths": draw.lengths(batch, count)}
    radius, order = radius_for(draw, points), draw.choice(["index", "nearest"])
    assert_identical("knn", device, queries, points, k, **lengths)
    assert_identical("ball_query", device, queries, points, radius, k, order=order, **lengths)
    options = {"lengths": draw.lengths(batch, queries.shape[1]), "include_self": draw.random() < 0.5}
    assert_identical("to_edge_index", device, assert_identical("knn_graph", device, queries, k, **options))


@each_variant("spatial")
@random_cases
def test_3d_searches(device, draw):
    count, query_count = draw.size(sized(600, 70)), draw.size(sized(130, 6))
    both = draw.cloud(draw.batch(), count + query_count, draw.choice([1, 2, 3, 3, 3]), draw.choice(FLOATS))
    check_searches(device, draw, both[:, count:], both[:, :count])


@each_variant("features")
@random_cases
def test_feature_searches(device, draw):
    batch, channels, dtype = draw.batch(), draw.size(40, 4), draw.choice(FLOATS)
    count, query_count = draw.size(sized(400, 70)), draw.size(sized(70, 4))
    tied = draw.cloud(batch, count + query_count, channels, dtype, UNROUNDED)
    check_searches(device, draw, tied[:, count:], tied[:, :count])
    both = draw.cloud(batch, count + query_count, channels, draw.choice(WIDE))
    queries, points = both[:, count:], both[:, :count]
    assert_exact_up_to_rounding(*run_both("knn", device, queries, points, draw.size(40, 1)), queries, points)


@each_variant("fps")
@random_cases
def test_farthest_point_sample(device, draw):
    batch, count = draw.batch(), draw.size(draw.choice([70, sized(2500, 150)]))
    points = draw.cloud(batch, count, draw.choice([1, 2, 3, 3, 3, 4, 17]), draw.choice(FLOATS))
    lengths = draw.lengths(batch, count)
    start = None
    if count and draw.random() < 0.5:
        start = (torch.rand(batch) * (count if lengths is None else lengths)).long()
    assert_identical("farthest_point_sample", device, points, draw.size(sized(80, 8)), lengths=lengths, start=start)


@each_variant()
@random_cases
def test_suppress(device, draw):
    batch, count = draw.batch(), draw.size(draw.choice(sized([130] * 9 + [1100], [40])))
    centers = draw.cloud(batch, count, draw.choice([1, 2, 3, 3, 3, 6]), draw.choice(FLOATS))
    scores = draw.cloud(batch, count, 1, draw.choice(FLOATS))[..., 0]
    assert_identical("suppress", device, centers, scores, radius_for(draw, centers))


@each_variant("assign")
@random_cases
def test_assign(device, draw):
    shape = draw.sample([draw.size(sized(17, 6), 1), draw.size(sized(140, 40), 1)], 2)
    cost = COSTS[draw.choice(list(COSTS))](draw.batch(), *shape).to(draw.choice(FLOATS))
    assert_optimal(cost, assert_identical("assign", device, draw.strided(cost)))


@each_variant()
@random_cases
def test_gather(device, draw):
    batch, count, dtype = draw.batch(), draw.size(70), draw.choice(FLOATS)
    values = draw.normal(batch, count, draw.size(70), dtype=dtype).requires_grad_()
    index = draw.integers(-1, count - 1, batch, *(draw.size(sized(20, 5)) for _ in range(draw.randint(0, 3))))
    ours, expected = run_both("gather", device, values, index)
    assert_close(ours, expected, rtol=0, atol=0)
    if dtype in WIDE:
        assert_same_gradients(ours, expected, [values])


@each_variant()
@random_cases
def test_interpolate(device, draw):
    batch, count, query_count, dtype = draw.batch(), draw.size(70), draw.size(sized(200, 9)), draw.choice(FLOATS)
    both = draw.cloud(batch, count + query_count, 3, draw.choice(WIDE), ["noise", "lattice", "twice"])
    found = toothops.reference.ball_query(both[:, count:], both[:, :count], 1.5, draw.size(40, 1), order="nearest")
    index, sq_dist = map(draw.strided, found)
    values = draw.normal(batch, count, draw.size(70), dtype=dtype).requires_grad_()
    ours, expected = run_both("interpolate", device, values, toothops.Neighbors(index, sq_dist.requires_grad_()))
    assert_close(ours, expected)
    if dtype in WIDE:
        competing = (index[..., 1:] >= 0).any()  # or else the distances' gradient is the reference's rounding
        assert_same_gradients(ours, expected, [values, sq_dist] if competing else [values], tolerance=2e-3)


@each_variant()
@random_cases
def test_group_votes(device, draw):
    batch, count, center_count, dtype = draw.batch(), draw.size(130), draw.size(sized(70, 6)), draw.choice(FLOATS)
    both = draw.cloud(batch, count + center_count, 3, dtype)
    leaves = [both[:, count:], both[:, :count], draw.normal(batch, count, draw.size(70), dtype=dtype)]
    lengths = {"center_lengths": draw.lengths(batch, center_count), "vote_lengths": draw.lengths(batch, count)}
    ball = radius_for(draw, both), draw.size(40, 1)
    ours, expected = run_both("group_votes", device, *(leaf.requires_grad_() for leaf in leaves), *ball, **lengths)
    assert_close(ours, expected, rtol=0, atol=0)
    if dtype in WIDE:
        assert_same_gradients(ours.values, expected.values, leaves)


@each_variant("mats")
@random_cases
def test_mats_loss(device, draw):
    batch, count, dtype = draw.batch(), draw.size(sized(300, 40)), draw.choice(WIDE)
    classes, width = draw.size(40, 2), draw.size(sized(140, 40), 2)
    logits, features = (draw.normal(batch, count, size, dtype=dtype).requires_grad_() for size in (classes, width))
    prototypes = draw.normal(classes, width, dtype=dtype).abs_()
    prior = draw.strided(torch.randn(*draw.choice([(), (batch,)]), classes).softmax(-1))
    options = {
        "similarity": draw.choice(SIMILARITIES),
        "threshold": draw.choice([0, 0.3, 1]),
        "lengths": draw.lengths(batch, count),
        "pseudo_labels": draw.choice([None, draw.integers(-1, classes - 1, batch, count)]),
    }
    if options["similarity"] == "clamp":
        features.data.abs_()  # At the floor, the gradient of phi log phi hangs on the last bits of a cosine.
    check_loss(device, logits, features, prototypes, prior, **options)


def check_layer(device, draw, name, arguments, inputs, index, **options):
    # Batch statistics of a few points or rows magnify rounding, and cancel whole gradients.
    varied = min(len(index.unique()), int((index >= 0).any(2).sum())) >= 6
    dtype = inputs[0].dtype
    layers = test_layers.twins(name, device, *arguments, dtype=dtype, activation=draw.choice(list(ACTIVATIONS)))
    training = varied and draw.random() < 0.7
    for norms in zip(*(layer.norms for layer in layers), strict=True):
        if dtype == torch.float64:  # A norm in training can also cancel all the gradient of a frozen one's bias.
            training = varied and draw.random() < 0.7
        for norm in norms:
            norm.train(training)
    test_layers.check(*layers, *inputs, tolerance=1e-7 if dtype == torch.float64 else 5e-3, **options)


def widths(draw, dtype):
    """In a narrow layer all of a bias's gradient can cancel, and float32 would leave only its rounding to compare."""
    return [draw.size(sized(70, 20), 1 if dtype == torch.float64 else 7) for _ in range(draw.randint(1, 3))]


@each_variant("edge")
@random_cases
def test_edge_conv(device, draw):
    batch, count, channels = draw.batch(), draw.size(sized(40, 8)), draw.size(20, 2)
    index = draw.integers(-1, count - 1, batch, count, draw.size(draw.choice([9, sized(130, 9)]), 1))
    index[torch.rand(index.shape) < draw.choice([0, 0.3, 0.9])] = -1
    inputs = draw.normal(batch, count, channels, dtype=draw.choice(WIDE)), index
    check_layer(device, draw, "EdgeConv", (channels, widths(draw, inputs[0].dtype)), inputs, index)


@each_variant("edge")
@random_cases
def test_set_abstraction(device, draw):
    batch, count, center_count, channels = draw.batch(), draw.size(130), draw.size(sized(40, 6)), draw.size(20)
    dtype, ball = draw.choice(WIDE), (draw.choice([0.5, 2, torch.inf]), draw.size(sized(40, 9), 1))
    inputs = [draw.normal(batch, *shape, dtype=dtype) for shape in [(center_count, 3), (count, 3), (count, channels)]]
    lengths = draw.lengths(batch, center_count), draw.lengths(batch, count)
    found = toothops.reference.ball_query(*inputs[:2], *ball, query_lengths=lengths[0], point_lengths=lengths[1])
    options = {"center_lengths": lengths[0], "point_lengths": lengths[1]}
    check_layer(device, draw, "SetAbstraction", (channels, widths(draw, dtype), *ball), inputs, found.index, **options)


@each_variant("edge")
@random_cases
def test_global_pool(device, draw):
    batch, count, channels = draw.batch(), draw.size(sized(760, 30), 1), draw.size(sized(70, 20), 2)
    features = draw.normal(batch, count, channels, dtype=draw.choice(WIDE))
    each_point = torch.arange(batch * count).view(batch, count, 1)
    check_layer(device, draw, "GlobalPool", (channels, widths(draw, features.dtype)[0]), [features], each_point)
