"""Layer names and config keys of Keras 0.3, 1 and 3, respelled as in Keras 2."""

import re
from typing import Any

_CLASSES = {
    "Model": "Functional",
    "TimeDistributedDense": "Dense",
    "SyncBatchNormalization": "BatchNormalization",
    "BatchNormalizationV1": "BatchNormalization",
}
_KEYS = {
    "batch_shape": "batch_input_shape",
    "output_dim": "units",
    "nb_filter": "filters",
    "filter_length": "kernel_size",
    "subsample": "strides",
    "subsample_length": "strides",
    "stride": "strides",
    "pool_length": "pool_size",
    "border_mode": "padding",
    "atrous_rate": "dilation_rate",
    "dim_ordering": "data_format",
    "bias": "use_bias",
    "length": "size",
    "inner_activation": "recurrent_activation",
    "dropout_W": "dropout",
    "dropout_U": "recurrent_dropout",
}
_KEYS_OF_CLASS = {
    "Reshape": {"dims": "target_shape"},
    "LeakyReLU": {"alpha": "negative_slope"},
    "Merge": {"concat_axis": "axis"},
}
_KERNEL_KEYS = (("nb_row", "nb_col"), ("kernel_dim1", "kernel_dim2", "kernel_dim3"))
_MERGES = {
    "sum": "Add",
    "mul": "Multiply",
    "ave": "Average",
    "max": "Maximum",
    "concat": "Concatenate",
}


def upgrade(kind: str, saved: dict[str, Any]) -> tuple[str, dict[str, Any]]:
    """One layer's class and config, as Keras 2 would have written them."""
    kind = re.sub(r"^(?:Atrous)?(\w*Conv)olution(\dD)$", r"\1\2", _CLASSES.get(kind, kind))
    keys = _KEYS | _KEYS_OF_CLASS.get(kind, {})
    config = {keys.get(key, key): value for key, value in saved.items()}
    for parts in _KERNEL_KEYS:
        if parts[0] in config:
            config["kernel_size"] = [config.pop(part) for part in parts]
    if config.get("data_format") in ("th", "tf"):
        config["data_format"] = f"channels_{'first' if config['data_format'] == 'th' else 'last'}"
    if "inner_init" in config:
        _upgrade_recurrent(config)
    shape = config.pop("input_shape", None)
    if shape:
        config["batch_input_shape"] = [None, *shape]
    if kind.startswith("ZeroPadding"):
        config["padding"] = _padding(config["padding"], int(kind[-2]))
    if kind == "Merge":
        return _merge(config)
    return kind, config


def _upgrade_recurrent(config: dict[str, Any]) -> None:
    config.setdefault("consume_less", "cpu")
    for key in ("inner_init", "forget_bias_init", "truncate_gradient"):
        config.pop(key, None)


def _padding(padding: Any, rank: int) -> Any:
    if isinstance(padding, dict):
        sides = ("top", "bottom", "left", "right")[-2 * rank :]
        padding = [padding.get(f"{side}_pad", 0) for side in sides]
    if rank == 2 and isinstance(padding, list) and len(padding) == 4:
        return [padding[:2], padding[2:]]
    return padding


def _merge(config: dict[str, Any]) -> tuple[str, dict[str, Any]]:
    mode = config.get("mode")
    if config.get("mode_type", "raw") != "raw":
        return "Lambda", {}
    if mode not in _MERGES:
        return f"Merge ({mode})", {}
    return _MERGES[mode], {"axis": config.get("axis", -1)} if mode == "concat" else {}


def from_flat(saved: dict[str, Any]) -> dict[str, Any]:
    """A Keras 0.3 layer or model, whose class is under `name`, in the later two-level form."""
    kind = saved.get("name", "Sequential")
    if kind == "Graph":
        return _from_graph(saved)
    config = {key: value for key, value in saved.items() if key not in ("name", "custom_name")}
    config["name"] = saved.get("custom_name") or kind.lower()
    if "layers" in config:
        config["layers"] = [from_flat(layer) for layer in config["layers"]]
    if kind.endswith("2D"):
        config.setdefault("dim_ordering", "th")
    return {"class_name": kind, "config": config}


def _from_graph(saved: dict[str, Any]) -> dict[str, Any]:
    layers = [{"class_name": "InputLayer", "config": config} for config in saved["input_config"]]

    def source(node: dict[str, Any], name: str) -> list[Any]:
        if not node.get("inputs"):
            return [node["input"], 0, 0]
        merge = {"name": name, "mode": node["merge_mode"], "concat_axis": node["concat_axis"]}
        inbound = [[[parent, 0, 0] for parent in node["inputs"]]]
        layers.append({"class_name": "Merge", "config": merge, "inbound_nodes": inbound})
        return [name, 0, 0]

    for node in saved["node_config"]:
        inbound = [[source(node, f"{node['name']}_merge")]]
        layer = from_flat(saved["nodes"][node["name"]])
        layers.append(layer | {"name": node["name"], "inbound_nodes": inbound})
    outputs = {node["name"]: source(node, f"{node['name']}_out") for node in saved["output_config"]}
    inputs = [[name, 0, 0] for name in saved["input_order"]]
    config = {"layers": layers, "input_layers": inputs, "output_layers": outputs}
    return {"class_name": "Functional", "config": config}
