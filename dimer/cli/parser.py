"""The commands' arguments.

An option that is not given is not passed on, so defaults and checks stand in the library alone.
"""

import re
from argparse import SUPPRESS, ArgumentParser, ArgumentTypeError, BooleanOptionalAction
from typing import Any

from dimer import __version__

_DATA = (
    "a dimer dataset, .npz or .npy, .h5ad or .zarr, a table, FASTA, or a deepTools matrix; or "
    "LABEL=FASTA for each label; with --genome, peaks"
)


def make_parser() -> tuple[ArgumentParser, dict[str, ArgumentParser]]:
    """The parser of the whole command line, and each command's own."""
    parser = ArgumentParser(
        prog="dimer",
        description="Find the smallest input that a trained network accepts, for each label.",
        epilog="Try `dimer demo`, or `dimer COMMAND --help`.",
    )
    parser.add_argument("--version", action="version", version=f"dimer {__version__}")
    commands = parser.add_subparsers(dest="command", metavar="COMMAND")
    for name, (summary, fill) in _COMMANDS.items():
        options: Any = {"argument_default": SUPPRESS, "allow_abbrev": False}
        fill(commands.add_parser(name, help=summary, description=summary, **options))
    return parser, commands.choices


def flags_of(parser: ArgumentParser) -> set[str]:
    """A command's long options."""
    return set(re.findall(r"--[-\w]+", parser.format_help()))


def _numbers(text: str) -> list[float]:
    try:
        return [float(part) for part in text.split(",") if part]
    except ValueError:
        raise ArgumentTypeError(f"{text!r} is not a number, or numbers with commas") from None


def _pair(text: str) -> tuple[str, str]:
    name, _, value = text.partition("=")
    if not name or not value:
        raise ArgumentTypeError(f"{text!r} needs a name and a value, joined by =")
    return name, value


def parse_readout(text: str) -> Any:
    """An output's name or number, an index such as 0,400:600, or weights such as a=1,b=-1."""

    def named(word: str) -> Any:
        return int(word) if re.fullmatch(r"-?\d+", word) else word

    parts = text.split(",")
    try:
        if "=" in text:
            return {named(name): float(weight) for name, weight in map(_pair, parts)}
        if not re.fullmatch(r"(\.\.\.,)?[-\d:,]*[:,][-\d:,]*|\.\.\.,\d+", text):
            return named(text)
        return tuple(_index(part) for part in parts)
    except (TypeError, ValueError):
        raise ArgumentTypeError(
            f"{text!r} is not an index, as 0,400:600, or weights, as a=1,b=-1"
        ) from None


def _index(text: str) -> Any:
    if text == "...":
        return ...
    if ":" not in text:
        return int(text)
    ends = [int(end) if end else None for end in text.split(":")]
    return slice(*ends)


def _checked_readout(text: str) -> str:
    parse_readout(text)
    return text


def _model_options(parser: ArgumentParser) -> None:
    add = parser.add_argument_group("model").add_argument
    add("--classes", nargs="+", metavar="LABEL", help="a label for each output, in order")
    heads = "logits, logit, softmax, log_softmax, sigmoid, sigmoids, regression or track"
    add("--head", metavar="KIND", help=f"what the outputs mean: {heads}")
    add("--architecture", metavar="FILE", help="for Keras weights alone: JSON, or a whole model")
    add("--input-shape", nargs="+", type=int, metavar="N", help="where the file leaves it open")
    add("--output-layer", metavar="NAME", help="one of several outputs, or a layer to end at")
    add("--custom-layers", nargs="+", type=_pair, metavar="OWN=KNOWN", help="ConvDNA=Conv1D")
    add("--backend", help="what trained an old Keras model: tensorflow or theano")
    add("--restrict", nargs="+", metavar="LABEL", help="a softmax over these classes alone")
    add("--task", help="one of several sigmoids, by name or number")
    where = "one number to explain: an output, an index to sum (0,400:600) or weights (a=1,b=-1)"
    add("--readout", type=_checked_readout, metavar="WHERE", help=where)


def _data_options(parser: ArgumentParser) -> None:
    add = parser.add_argument_group("data").add_argument
    add("--label-column", metavar="NAME", help="by default label, class, target or y")
    add("--label-file", metavar="FILE", help="a table of ids and labels, or a .npy of labels")
    add("--id-column", metavar="NAME", help="by default id, sample, gene, or a first of text")
    add("--ignore", nargs="+", metavar="NAME", help="columns of the table that are not inputs")
    add("--transpose", action="store_true", help="the table has an example in each column")
    add("--axes", nargs="+", metavar="NAME", help="name an array's axes, or reorder named ones")
    add("--length", type=int, metavar="N", help="crop or pad sequences to this length")
    add("--alphabet", help="of sequences: dna (the default), protein, or amino acids in order")
    add("--genome", metavar="FASTA", help="DATA is peaks: cut their sequences from this genome")
    add("--negatives", type=int, metavar="N", help="add N shuffles of each sequence, as a class")


def _switch_off(add: Any, name: str, help: str) -> None:
    """Add --no-NAME, which passes NAME=False."""
    add(f"--no-{name.replace('_', '-')}", dest=name, action="store_false", help=help)


def _figure_options(group: Any) -> None:
    choices = ("png", "pdf", "svg", "none")
    group.add_argument("--figures", choices=choices, help="their format (png)")


def _file_options(group: Any) -> None:
    group.add_argument("--tables", choices=("tsv", "parquet"), help="their format (tsv)")
    _figure_options(group)


def _models(parser: ArgumentParser) -> None:
    kinds = "a Keras, ONNX or dimer model; several, such as folds, are averaged"
    parser.add_argument("model", metavar="MODEL", nargs="+", help=kinds)
    strands = "average each model over the DNA and its reverse complement"
    parser.add_argument("--both-strands", action="store_true", help=strands)


def _window_options(add: Any) -> None:
    add("--within", nargs=2, type=int, metavar=("START", "STOP"), help="search only this stretch")


def _running_options(add: Any) -> None:
    add("--device", help="where PyTorch runs the network, such as cuda")
    add("--batch-size", type=int, metavar="N", help="inputs in one call (as many as fit in memory)")
    add("--n-jobs", type=int, metavar="N", help="workers; -1 for all cores")
    add("--seed", type=int, metavar="N", help="for starts, shuffles and samples (0)")


def _extract(parser: ArgumentParser) -> None:
    _models(parser)
    parser.add_argument("data", metavar="DATA", nargs="+", help=_DATA)
    parser.add_argument("-o", "--out", required=True, metavar="DIR", help="the folder to write")
    add = parser.add_argument_group("features").add_argument
    add("--epsilon", nargs="+", type=_numbers, metavar="E", help="the slacks (a grid of 20)")
    add(
        "--labels",
        nargs="+",
        metavar="LABEL",
        help="the labels to find features for (all but a control)",
    )
    add("--question", help="sufficient (the default), or necessary: the least to remove")
    add("--reference", metavar="MODE", help="mean (the default), cohort or example")
    add("--baseline", help="zero, mean, control, others, matched, shuffle, a number, or a file")
    add("--cost", help="area (the default) or count")
    add("--groups", nargs="+", metavar="AXIS", help="one gate for each place on these axes")
    add("--group-file", metavar="FILE", help="a table of inputs' names and their groups")
    add("--smoothness", type=float, metavar="X", help="the cost of a run's edge, in gates")
    add("--whole", action=BooleanOptionalAction, help="each gate is 0 or 1, as on DNA by default")
    add("--direction", help="up or down: only inputs above, or below, the baseline")
    add("--tile", type=int, metavar="N", help="one gate for each N bases, or N bins of a track")
    _window_options(add)
    _switch_off(add, "require_signal", "study a model that is not shown to beat chance")
    regions = parser.add_argument_group("regions of tracks, and sites of DNA")
    add = regions.add_mutually_exclusive_group().add_argument
    add("--test", nargs="+", metavar="DATA", help="genes to test on (those the model never saw)")
    _switch_off(add, "test", "extract from all of DATA, and test nothing")
    regions.add_argument("--gap", type=int, metavar="BP", help="merge across this many bases")
    add = parser.add_argument_group("search").add_argument
    add("--method", help="joint (the default) or layerwise")
    add("--solver", help="auto (the default) or highs")
    add("--effort", type=float, metavar="X", help="scales the steps and starts (1)")
    add("--cohort-size", type=int, metavar="N", help="the most examples on each side")
    add("--checkpoint", metavar="DIR", help="keep finished blocks here, and resume from them")
    _running_options(add)
    outputs = parser.add_argument_group("further outputs")
    add = outputs.add_argument
    add("--certify", type=float, metavar="SECONDS", help="prove lower bounds on the areas")
    add("--evaluate", nargs="+", metavar="DATA", help="try the gates on these examples")
    add("--hidden", action="store_true", help="the hidden units' activations")
    add("--bed", action="store_true", help="the features on the genome, one ε to a file")
    _file_options(outputs)
    _model_options(parser)
    _data_options(parser)


def _rules(parser: ArgumentParser) -> None:
    _models(parser)
    parser.add_argument("data", metavar="DATA", nargs="+", help=_DATA)
    parser.add_argument("-o", "--out", required=True, metavar="DIR", help="the folder to write")
    rules = parser.add_argument_group("rules")
    add = rules.add_argument
    add("--epsilon", type=float, metavar="E", help="what a set may lose and still be enough (0.2)")
    add("--labels", nargs="+", metavar="LABEL", help="those to find rules for (all but a control)")
    add("--database", metavar="FILE", help="known motifs that name the sites, such as JASPAR's")
    add("--baseline", help="what a removed part leaves (shuffled DNA, or no signal)")
    _window_options(add)
    _switch_off(add, "require_signal", "study a model that is not shown to beat chance")
    add = rules.add_mutually_exclusive_group().add_argument
    add("--test", nargs="+", metavar="DATA", help="genes to test on (those the model never saw)")
    _switch_off(add, "test", "find the rules on all of DATA, and test nothing")
    parts = parser.add_argument_group("parts, if not the sites, or all the tracks or columns")
    add = parts.add_mutually_exclusive_group().add_argument
    add("--parts", nargs="+", metavar="NAME", help="these tracks or columns; the others stay")
    add("--group-file", metavar="FILE", help="a table of tracks or columns, and their groups")
    add("--tile", type=int, metavar="N", help="each N bases, or N bins of a track")
    _running_options(parser.add_argument_group("search").add_argument)
    _file_options(parser.add_argument_group("outputs"))
    _model_options(parser)
    _data_options(parser)


def _variants(parser: ArgumentParser) -> None:
    _models(parser)
    add = parser.add_argument
    kinds = "a VCF or BCF, a table of chrom, pos, ref and alt, a file of ids, or chr1:123:A:G"
    add("variants", metavar="VARIANTS", help=kinds)
    add("--genome", required=True, metavar="FASTA", help="the variants' assembly")
    add("-o", "--out", required=True, metavar="DIR", help="the folder to write")
    add = parser.add_argument_group("scores").add_argument
    add("--log-odds", action="store_true", help="score a classifier's log-odds, not its outputs")
    add("--mismatches", help="drop or swap the variants whose reference allele the genome lacks")
    add("--one-based", action=BooleanOptionalAction, help="positions count from 1, or from 0")
    add = parser.add_argument_group("explanations").add_argument
    add("--top", type=int, metavar="N", help="explain the N strongest (10); 0 to score alone")
    add("--threshold", type=float, metavar="X", help="explain those with an effect of ±X or more")
    add("--epsilon", type=float, metavar="E", help="the share of the effect that may go (0.2)")
    add("--database", metavar="FILE", help="known motifs, to name the one lost or gained")
    add("--rules", action="store_true", help="also find the rule of each variant's sites")
    add("--label", help="the class to explain (the second of two, or the reference's likeliest)")
    add("--tile", type=int, metavar="N", help="one gate for each N bases")
    _window_options(add)
    _running_options(parser.add_argument_group("search").add_argument)
    _file_options(parser.add_argument_group("outputs"))
    _model_options(parser)


def _motifs(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("result", metavar="RESULT", help="the folder of `dimer extract --reference example`")
    add("-o", "--out", metavar="DIR", help="the folder to write (that of RESULT)")
    add("--database", metavar="FILE", help="known motifs, such as JASPAR's or HOMER's")
    add("--epsilon", type=float, metavar="E", help="one of the result's (the nearest to 0.1)")
    add("--labels", nargs="+", metavar="LABEL", help="the labels to find motifs for (all)")
    _figure_options(parser)


def _inspect(parser: ArgumentParser) -> None:
    parser.add_argument("file", metavar="FILE")
    _model_options(parser)
    _data_options(parser)


def _dataset(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("genes", metavar="GENES", help="BED, GTF, GFF3, refGene or refFlat; or peaks")
    track = "bigWig, bedGraph or peaks, as FILE or NAME=FILE; files of one NAME are averaged"
    add("tracks", metavar="TRACK", nargs="+", help=track)
    add("-o", "--out", required=True, metavar="FILE", help="the dataset to write, as HDF5")
    add("--dropped", metavar="FILE", help="also write a table of the genes left out, and why")
    add = parser.add_argument_group("windows").add_argument
    add("--anchor", help="the base at offset 0: tss (the default), tes, center or summit")
    add("--upstream", type=int, metavar="BP", help="bases before the anchor (5000)")
    add("--downstream", type=int, metavar="BP", help="bases from the anchor on (5000)")
    add("--bin-size", type=int, metavar="BP", help="bases in a bin (100)")
    add("--value", metavar="COLUMN", help="a peak file's column, by name or number from 1")
    add("--absent", help="for genes on a chromosome that a track lacks: drop or zero")
    add("--one-based", nargs="+", metavar="NAME", help="tracks, or genes, that count from 1")
    add("--zero-based", nargs="+", metavar="NAME", help="tracks, or genes, that count from 0")
    _switch_off(add, "check", "insist on files that seem not to belong together")
    add("--n-jobs", type=int, metavar="N", help="processes (all cores, for a large job)")
    labels = parser.add_argument_group("labels")
    add = labels.add_mutually_exclusive_group().add_argument
    add("--differential", metavar="TABLE", help="from DESeq2, edgeR, limma or cuffdiff")
    add("--fold-change", metavar="TABLE", help="the same table's log2 fold changes, as numbers")
    add("--expression", metavar="TABLE", help="expression levels")
    add("--label-file", metavar="TABLE", help="a table of genes and labels")
    labels.add_argument("--gene", metavar="COLUMN", help="the table's column of gene names")
    add = parser.add_argument_group("with --differential, or --fold-change").add_argument
    add("--padj", type=float, metavar="X", help="adjusted p-values below this (0.05)")
    add("--log2-fold-change", type=float, metavar="X", help="absolute changes of this or more (1)")
    control = "all genes that do not change as the control, or none (as many as change, matched)"
    add("--unchanged", action=BooleanOptionalAction, help=control)
    add("--induced", metavar="SIGN", help="an induced gene's sign: positive (default) or negative")
    add("--contrast", nargs="+", metavar="NAME", help="its name, or the samples BEFORE AFTER")
    add("--columns", nargs=2, metavar=("LFC", "PADJ"), help="if their names are unusual")
    add = parser.add_argument_group("with --expression").add_argument
    add("--column", nargs="+", metavar="NAME", help="the sample, or replicates to average")
    add("--quantile", nargs="+", type=float, metavar="Q", help="where to cut (0.5); or two cuts")
    add("--threshold", nargs="+", type=float, metavar="X", help="the same, as levels")


def _train(parser: ArgumentParser) -> None:
    parser.add_argument("data", metavar="DATA", nargs="+", help=_DATA)
    parser.add_argument("-o", "--out", required=True, metavar="FILE", help="the model to write")
    add = parser.add_argument_group("training").add_argument
    add("--architecture", metavar="NAME", help="tracks, dna, image, table, linear or denas")
    add("--log", action="store_true", help="begin the model with log(1 + x)")
    add("--holdout", nargs="+", help="the share, or the chromosomes, kept out for the metrics")
    add("--validation", type=float, metavar="X", help="the share that decides when to stop")
    add("--averages", action=BooleanOptionalAction, help="also train on each label's averages")
    add("--mixup", action="store_true", help="train on blends of two examples")
    add("--epochs", type=int, metavar="N", help="the most epochs")
    add("--patience", type=int, metavar="N", help="stop after this many without a gain")
    add("--batch-size", type=int, metavar="N", help="examples in a step")
    add("--learning-rate", type=float, metavar="X", help="Adam's step")
    add("--l1", type=float, metavar="X", help="the penalty on the weights' sizes")
    add("--l2", type=float, metavar="X", help="the penalty on their squares")
    add("--group-lasso", type=float, metavar="X", help="the penalty on each track or column")
    add("--seed", type=int, metavar="N", help="for the weights, splits and batches (0)")
    _data_options(parser)


def _demo(parser: ArgumentParser) -> None:
    parser.add_argument(
        "name",
        nargs="?",
        choices=("mnist", "g1e"),
        default="mnist",
        help="real digits (the default), or simulated protein binding around genes",
    )
    parser.add_argument("-o", "--out", metavar="DIR", help="the folder to write (dimer-demo/NAME)")
    _figure_options(parser)


_COMMANDS = {
    "extract": ("find features, and write their tables and figures", _extract),
    "rules": ("find the logic of sites or tracks, such as GATA1 and (TAL1 or LDB1)", _rules),
    "variants": ("score variants, and explain the strongest", _variants),
    "motifs": ("group the features of DNA into motifs, and name them", _motifs),
    "inspect": ("describe a model, a dataset, a VCF, a result or rules", _inspect),
    "dataset": ("bin tracks around genes, and label them", _dataset),
    "train": ("train a classifier or a regression (needs the extra `torch`)", _train),
    "demo": ("train a small net and find its features (needs the extra `demo`)", _demo),
}
