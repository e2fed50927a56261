"""The table from Keras class to rule. A rule's keywords are the config keys that it honours."""

import re
from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import Any

from dimer.errors import listing
from dimer.formats.importer import Unsupported, refusing, unknown_settings
from dimer.formats.keras import activations, layers, ops, sequences, windows
from dimer.formats.keras.config import Spec

_ALONG_POSITIONS: dict[str, Callable[..., str]] = {
    "Conv": windows.conv,
    "DepthwiseConv": windows.separable_conv,
    "SeparableConv": windows.separable_conv,
    "LocallyConnected": windows.locally_connected,
    "MaxPooling": windows.pool,
    "AveragePooling": windows.pool,
    "GlobalMaxPooling": windows.global_pool,
    "GlobalAveragePooling": windows.global_pool,
    "ZeroPadding": windows.zero_padding,
    "Cropping": windows.cropping,
    "UpSampling": windows.up_sampling,
    "SpatialDropout": layers.training_only,
}
# RandomCrop is left out: it crops or resizes at inference too.
_AUGMENTATIONS = (
    "Brightness ColorDegeneration ColorJitter Contrast ElasticTransform Erasing Flip GaussianBlur "
    "Grayscale Height Hue Invert Perspective Posterization Rotation Saturation Sharpness Shear "
    "Translation Width Zoom"
)
_NOISE = "Dropout AlphaDropout GaussianDropout GaussianNoise ActivityRegularization Identity"
_MERGES = ("Add", "Subtract", "Multiply", "Average", "Maximum", "Minimum")

RULES: dict[str, Callable[..., str]] = {
    "Dense": layers.dense,
    "PReLU": layers.prelu,
    "BatchNormalization": layers.batch_normalization,
    "LayerNormalization": layers.layer_normalization,
    "GroupNormalization": layers.group_normalization,
    "UnitNormalization": layers.unit_normalization,
    "Normalization": layers.normalization,
    "Rescaling": layers.rescaling,
    "Resizing": windows.resizing,
    "Flatten": layers.flatten,
    "Reshape": layers.reshape,
    "Permute": layers.permute,
    "RepeatVector": layers.repeat_vector,
    "Concatenate": layers.concatenate,
    "Dot": layers.dot,
    "MultiHeadAttention": sequences.multi_head_attention,
    **dict.fromkeys(sequences.RECURRENT, sequences.recurrent),
    **dict.fromkeys(_MERGES, layers.merge),
    **dict.fromkeys(_NOISE.split(), layers.training_only),
    **{f"Random{name}": layers.training_only for name in _AUGMENTATIONS.split()},
    **{f"{name}{n}D": rule for name, rule in _ALONG_POSITIONS.items() for n in (1, 2, 3)},
    **activations.LAYERS,
}
THROUGH_TORCH = (
    "load it in Keras 3 with KERAS_BACKEND=torch, and pass that to "
    "dimer.from_torch(model, input_shape)"
)


def refusing_layer(spec: Spec, prefix: str = "") -> AbstractContextManager[None]:
    """Report a fault under this layer's name and class."""
    what = f"The layer {prefix + spec.name!r} ({spec.saved_class or spec.kind})"
    return refusing(what, f"To use this model, {THROUGH_TORCH}.")


def resolve_declaration(spec: Spec) -> None:
    """Make a declared layer an operation, unless a Keras layer of that name takes its settings."""
    operation = ops.operation_named(spec.kind) if spec.declared else None
    if operation is None:
        return
    if spec.kind not in RULES or unknown_settings(RULES[spec.kind], spec.given):
        spec.kind = "Operation"
        spec.config = spec.config | {"function": operation}


def rule_for(spec: Spec) -> Callable[..., Any]:
    """The layer's rule, or a refusal with the way round."""
    if spec.kind in RULES:
        return RULES[spec.kind]
    if spec.kind == "Lambda":
        raise Unsupported(
            "it is Python code, which dimer never runs",
            "If a known layer or operation does the same, say which, as in custom_layers="
            f"{{{spec.name!r}: ('sum', {{'axis': -1, 'keepdims': True}})}}. "
            f"Otherwise {THROUGH_TORCH}.",
        )
    if spec.declared and spec.kind != spec.saved_class:
        raise Unsupported(
            f"it is declared as {spec.kind!r}, which is no layer or operation that dimer has",
            f"Correct the name in custom_layers=, or {THROUGH_TORCH}.",
        )
    if re.fullmatch(r"RNN|ConvLSTM\dD", spec.kind):
        raise Unsupported(f"of recurrent layers, dimer reads only {listing(sequences.RECURRENT)}")
    if spec.kind == "Masking":
        raise Unsupported(
            "it makes later layers skip positions, and dimer does not implement masking",
            "If no position of your inputs is masked, declare it as "
            "custom_layers={'Masking': 'Identity'}.",
        )
    if spec.kind == "Embedding":
        raise Unsupported(
            "it takes token numbers, of which no part can be kept",
            "Replace it with a Dense layer with the same weights and no bias, on one-hot input.",
        )
    raise Unsupported(
        f"dimer does not know the class {spec.kind!r}",
        f"If it is a known layer under another name, say which, as in custom_layers="
        f"{{{spec.saved_class!r}: 'Conv1D'}}. Otherwise {THROUGH_TORCH}.",
    )


def weight_counts(spec: Spec) -> tuple[int, int]:
    """How many of the layer's arrays are trained, and how many follow that are not."""
    if spec.kind in ("InputLayer", *ops.KINDS, "Lambda"):
        return 0, 0
    with refusing_layer(spec):
        rule_for(spec)
    has = {key: bool(spec.config.get(key, True)) for key in ("scale", "center", "use_bias")}
    if spec.kind in sequences.RECURRENT:
        return sequences.recurrent_weight_count(spec), 0
    if spec.kind == "MultiHeadAttention":
        return 4 * (1 + has["use_bias"]), 0
    if spec.kind == "Normalization":
        return 0, 3 * (spec.config.get("mean") is None)
    if re.match("(Batch|Layer|Group)Normalization", spec.kind):
        return has["scale"] + has["center"], 2 * spec.kind.startswith("Batch")
    if re.search("Dense|Conv|Locally", spec.kind):
        return 1 + spec.kind.startswith("Separable") + has["use_bias"], 0
    return int(spec.kind == "PReLU"), 0
