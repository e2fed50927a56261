"""PyTorch modules as models: converted to native layers if possible, else run by autograd."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

from dimer.errors import InputError, require
from dimer.formats.torch.vocabulary import vocabulary_of
from dimer.network import Graph, Model
from dimer.network.heads import head_of, imported_head


def from_torch(
    module: Any,
    input_shape: Sequence[int],
    classes: Any = None,
    *,
    head: str | None = None,
    native: bool | None = None,
    output: str | int | Sequence[str | int] | None = None,
    fixed_inputs: Mapping[str, Any] | None = None,
    tokens: Any = None,
) -> Model:
    """A PyTorch module as a model. The module is copied, and the copy is run in evaluation mode.

    Parameters
    ----------
    module : torch.nn.Module
        It takes a batch of floats, or of token ids, and returns class scores, numbers or a profile.
    input_shape : tuple of int
        One example's shape, without the batch axis. With `tokens` it is (positions,) or
        (positions, letters), and leaves out the tokenizer's own tokens at the ends.
    classes : sequence, optional
        One label for each output. Two labels mark a single bare output as a logit.
    head : str, optional
        What the outputs mean, where the last operations do not show it: "logits", "logit",
        "softmax", "log_softmax", "sigmoid", "sigmoids", "regression" or "track".
    native : bool, optional
        True converts the module to dimer's own layers, which save as HDF5 and need no PyTorch, or
        says what cannot be converted. False runs it by autograd, on its own device. By default a
        module on the CPU is converted if it can be.
    output : str, int or list, optional
        Which part to keep, if the module returns a tuple or a dict. The parts in a list are
        flattened and joined, as tasks for `Model.readout`.
    fixed_inputs : dict, optional
        The other arguments of the module's ``forward``, by name. An array is one example's value,
        and is repeated for each example; a number or other setting is passed as it is.
    tokens : dict or tokenizer, optional
        For a module that takes token ids, one for each letter: a dict from letters to ids, or a
        Hugging Face tokenizer of DNA or protein. The model then takes one-hot sequences, with the
        dict's letters in its order, or else with ACGT or ACDEFGHIKLMNPQRSTVWY.

    Returns
    -------
    Model
        Its `graph` is None if autograd runs it.

    Examples
    --------
    >>> from torch import nn
    >>> net = nn.Sequential(nn.Conv1d(4, 8, 5), nn.ReLU(), nn.Flatten(), nn.Linear(128, 2))
    >>> from_torch(net, (4, 20), ["unbound", "bound"]).layer_names
    ['0', '1', '3']
    """
    torch = require("torch", "torch")
    from dimer.formats.torch.autograd import autograd_graph
    from dimer.formats.torch.copy import Copy
    from dimer.formats.torch.embedding import Feeder
    from dimer.formats.torch.trace import NotConvertible, converted
    from dimer.formats.torch.trial import tried

    if not isinstance(module, torch.nn.Module):
        raise InputError(
            f"from_torch needs a torch.nn.Module, not a {type(module).__name__}. For saved "
            "weights, build the module and call its load_state_dict first."
        )
    shape = Graph(input_shape).input_shape
    feeder = None
    axes = None
    if tokens is not None:
        feeder = Feeder(vocabulary_of(tokens, shape))
        shape = (shape[0], len(feeder.vocabulary.letters))
        axes = {"position": range(shape[0]), "base": feeder.vocabulary.letters}
    if not isinstance(fixed_inputs, Mapping | list | tuple | None):
        raise InputError(
            f"fixed_inputs is a {type(fixed_inputs).__name__}. Give a dict, keyed by name."
        )
    try:
        copy = Copy(module, shape, output, fixed_inputs or {}, feeder)
    except InputError:
        raise
    except (TypeError, ValueError, RuntimeError) as error:
        raise InputError(
            f"from_torch works on a copy, and the module cannot be copied ({error}). Give a "
            "trained module, without attributes such as open files or locks."
        ) from error
    survey = tried(copy)
    graph = None
    if native or (native is None and copy.device.type == "cpu"):
        try:
            graph = converted(copy, survey)
        except NotConvertible as error:
            if native:
                raise InputError(
                    f"The module cannot become a native model: {error}. "
                    "Leave out native=True to run it by autograd."
                ) from error
    if graph is None:
        graph = autograd_graph(copy, survey)
    if isinstance(output, list | tuple) and len(output) > 1:
        if head is None:
            head = "sigmoids" if head_of(graph) == "sigmoids" else "regression"
        if classes is None and len(output) == math.prod(graph.output_shape):
            classes = list(output)
    head = head or imported_head(graph, classes)
    return Model(graph, classes=classes, head=head, input_axes=axes)
