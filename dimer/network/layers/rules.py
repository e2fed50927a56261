"""The one table from a kind of layer to its rule. docs/model-file.md describes each kind."""

from functools import partial

from dimer.network.layers import (
    activations,
    arithmetic,
    convolution,
    moves,
    pooling,
    recurrent,
    scan,
)
from dimer.network.layers.layer import Rule

# A layer that another framework runs. Its config holds an `External`, so no file can hold one.
EXTERNAL = "external"
# Two layers that `simplify` joins.
SCAN = "scan"
# A dense layer that has a product of its own for each example.
ROWWISE = "rowwise"
# The kinds that the engine makes for itself, and that a file may not name.
INTERNAL = (EXTERNAL, SCAN, ROWWISE)

RULES: dict[str, Rule] = {
    "dense": Rule(arithmetic.complete_dense, arithmetic.prepare_dense, linear=True, shares=True),
    "conv": Rule(convolution.complete_conv, convolution.prepare_conv, linear=True, shares=True),
    "local": Rule(convolution.complete_local, convolution.prepare_local, linear=True, shares=True),
    "recurrent": Rule(recurrent.complete_recurrent, recurrent.prepare_recurrent, shares=True),
    "matmul": Rule(arithmetic.complete_matmul, arithmetic.prepare_matmul, merges=True),
    "max_pool": Rule(pooling.complete_pool, pooling.prepare_max_pool),
    "avg_pool": Rule(pooling.complete_pool, pooling.prepare_avg_pool, linear=True),
    "affine": Rule(arithmetic.complete_affine, arithmetic.prepare_affine, linear=True),
    "activation": Rule(activations.complete_activation, activations.prepare_activation),
    "prelu": Rule(arithmetic.complete_prelu, arithmetic.prepare_prelu),
    "layer_norm": Rule(arithmetic.complete_layer_norm, arithmetic.prepare_layer_norm),
    "softmax": Rule(arithmetic.complete_softmax, arithmetic.prepare_softmax),
    "reshape": Rule(moves.complete_reshape, moves.prepare_reshape, linear=True),
    "permute": Rule(moves.complete_permute, moves.prepare_permute, linear=True),
    "pad": Rule(moves.complete_pad, moves.prepare_pad, linear=True),
    "take": Rule(moves.complete_take, moves.prepare_take, linear=True),
    "concatenate": Rule(
        moves.complete_concatenate, moves.prepare_concatenate, linear=True, merges=True
    ),
    "add": Rule(arithmetic.complete_add, arithmetic.prepare_add, linear=True, merges=True),
    "multiply": Rule(arithmetic.complete_merge, arithmetic.prepare_multiply, merges=True),
    "maximum": Rule(arithmetic.complete_merge, arithmetic.prepare_extreme, merges=True),
    "minimum": Rule(arithmetic.complete_merge, arithmetic.prepare_extreme, merges=True),
    "constant": Rule(arithmetic.complete_constant, arithmetic.prepare_constant, linear=True),
    SCAN: Rule(scan.complete_scan, scan.prepare_scan),
    ROWWISE: Rule(arithmetic.complete_dense, partial(arithmetic.prepare_dense, rowwise=True)),
    EXTERNAL: Rule(
        lambda layer, shape: ({}, {"module": layer.config["module"]}, layer.config["module"].shape),
        lambda layer, shapes, dtype: layer.config["module"].prepare(dtype),
        shares=True,
    ),
}
