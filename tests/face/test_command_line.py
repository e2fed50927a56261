import gzip
import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LogisticRegression

import dimer
from dimer.cli import main
from dimer.cli.inputs import Reading, read_data
from dimer.files import text
from dimer.network import Builder
from tests.face.cases import linear
from tests.face.test_examples import ROOT

X = np.array([[2.0, 0.5, 1], [4, 0.5, 1], [0.5, 3, 1]])
TABLE = "sample,Kit,Gata1,Actb,label\ns1,2,0.5,1,up\ns2,4,0.5,1,up\ns3,0.5,3,1,down\n"
EXTRACT = "extract model.h5 table.csv --epsilon 0.1 -o out"


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    linear([[1, 0, 0], [0, 1, 0]], ["up", "down"]).save("model.h5")
    Path("table.csv").write_text(TABLE)


def run(line, figures="none"):
    words = line.split()
    return main(words + ["--figures", figures] * (words[0] == "extract"))


def fresh(*arguments, **environment):
    variables = os.environ | {"PYTHONPATH": str(ROOT)} | environment
    command = [sys.executable, *arguments]
    return subprocess.run(command, capture_output=True, text=True, env=variables, check=False)


def contents(path="out"):
    return {file.name: file.read_bytes() for file in Path(path).iterdir()}


def test_extract_writes_the_feature_worked_out_on_paper(capsys):
    assert run(f"{EXTRACT} --baseline zero", "png") == 0
    assert contents().keys() == {
        *("result.h5", "run.json", "summary.tsv", "features.tsv", "features.png", "sweep.png")
    }
    features = text.read_table("out/features.tsv")
    assert features[["label", "feature"]].to_numpy().tolist() == [["up", "Kit"], ["down", "Gata1"]]
    # Both averages lead by 2.5, and the feature needs the lead whose loss is 0.1 more.
    lead = -np.log(np.expm1(np.log1p(np.exp(-2.5)) + 0.1))
    assert features["value"].tolist() == pytest.approx([lead, lead], rel=1e-4)
    assert dimer.load_result("out/result.h5").summary["area"][0] == pytest.approx(lead, rel=1e-4)
    assert contents()["features.png"].startswith(b"\x89PNG")
    assert capsys.readouterr().err == ""


def test_options_reach_the_library():
    options = "--epsilon 0.3,0.1 0.2 --labels up --reference example --baseline 0.25 --cost count"
    assert run(f"extract model.h5 table.csv {options} --whole --seed 3 --hidden -o out") == 0
    gates = dimer.Gates(cost="count", whole=True)
    data = dimer.Dataset(X, ["up", "up", "down"], ids=["s1", "s2", "s3"])
    asked = {"labels": ["up"], "reference": "example", "baseline": 0.25, "gates": gates}
    direct = dimer.extract(dimer.load_model("model.h5"), data, epsilon=[0.1, 0.2, 0.3], **asked)
    saved = dimer.load_result("out/result.h5")
    pd.testing.assert_frame_equal(saved.summary, direct.summary)
    assert saved.settings["seed"] == 3
    assert {"rollup.tsv", "hidden.tsv"} <= contents().keys()


def test_certify_and_evaluate_add_their_tables():
    assert run(f"{EXTRACT} --certify 5 --evaluate table.csv", "svg") == 0
    certificate = text.read_table("out/certificate.tsv")
    assert certificate["lower_bound"].tolist() == pytest.approx(certificate["area"], rel=1e-3)
    assert text.read_table("out/evaluation.tsv")["own_share"][0] == 1


@pytest.mark.parametrize(("y", "label"), [([4, 4, 9], 9), (["4", "4", "9"], 9), ([4.0, 4, 9], 9)])
def test_classes_match_labels_that_are_spelled_alike(y, label):
    np.savez("data.npz", X=X, y=y)
    assert run("extract model.h5 data.npz --classes 4 9 --labels 9 --epsilon 0.1 -o out") == 0
    assert np.flatnonzero(dimer.load_result("out/result.h5").array(label)).tolist() == [1]


def test_a_second_run_leaves_nothing_of_the_first_but_the_users_own_files():
    assert run(f"{EXTRACT} --reference example", "pdf") == 0
    Path("out/notes.txt").write_text("mine")
    Path("out/regions.tsv").write_text("mine too")
    assert run(EXTRACT) == 0
    written = {"result.h5", "summary.tsv", "features.tsv"}
    assert contents().keys() == written | {"run.json", "notes.txt", "regions.tsv"}
    assert set(json.loads(contents()["run.json"])["files"]) == written


def test_a_full_disk_leaves_the_earlier_run_whole(monkeypatch, capsys):
    assert run(EXTRACT) == 0
    before, calls = contents(), iter([None, None])

    def fsync(_):
        if next(calls, "full"):
            raise OSError(28, "No space left on device")

    monkeypatch.setattr(os, "fsync", fsync)
    assert run(EXTRACT.replace("0.1", "0.2")) == 1
    assert contents() == before
    assert "out/features.tsv: No space left" in capsys.readouterr().err


def test_an_input_is_never_written_over(capsys):
    Path("features.tsv").write_text(TABLE)
    assert run("extract model.h5 features.tsv -o .") == 1
    assert run("train table.csv -o table.csv") == 1
    assert capsys.readouterr().err.count("is an input") == 2
    assert Path("features.tsv").read_text() == Path("table.csv").read_text() == TABLE


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("extract absent.h5 table.csv -o out", "Cannot open absent.h5"),
        ("extract table.csv model.h5 -o out", "table.csv is not a Keras, ONNX or dimer model"),
        ("extract model.h5 model.h5 -o out", "holds a model, not a dataset"),
        ("extract model.h5 table.csv -o table.csv/out", "Cannot write to the folder"),
        ("extract model.h5 table.csv table.csv -o out", "LABEL=FASTA"),
        (f"{EXTRACT} --classes a b", "with --classes"),
        (f"{EXTRACT} --reference median", "--reference 'median' is not known"),
        (f"{EXTRACT} --baseline zeros", "--baseline 'zeros' is not known"),
        (f"{EXTRACT} --epsilon -1", "--epsilon [-1.0]"),
        (f"{EXTRACT} --label-column kind", "has no 'kind'"),
        (f"{EXTRACT} --ignore label", "--label-column"),
        (f"{EXTRACT} --axes track", "Name each of 'feature'"),
        (f"{EXTRACT} --bed", "places on the genome"),
        (f"{EXTRACT} --test table.csv", "regions of genomic tracks"),
        (f"{EXTRACT} --readout Gata2", "'up', 'down'"),
        ("dataset genes.bed a/x.bw b/x.bw -o data.h5", "Several files are called 'x'"),
        ("dataset genes.bed x.bw --padj 0.1 -o data.h5", "--padj goes with --differential"),
        ("train table.csv -o absent/model.h5", "a folder that exists"),
        ("inspect absent", "Cannot open absent"),
    ],
)
def test_bad_input_gets_one_line(line, message, capsys):
    assert run(line) == 1
    out, err = capsys.readouterr()
    assert (out, err.count("\n")) == ("", 1)
    assert err.startswith("dimer: error: ")
    assert message in err


def test_a_warning_is_a_plain_line_even_on_an_ascii_terminal():
    line = f"{EXTRACT} --classes down up --figures none"
    done = fresh("-m", "dimer", *line.split(), PYTHONIOENCODING="ascii")
    assert done.returncode == 0
    assert done.stderr.startswith("dimer: warning: The network gives the average")
    assert done.stderr.count("\n") == 1


def test_help_imports_nothing_heavy():
    done = fresh("-X", "importtime", "-m", "dimer", "extract", "--help")
    assert "--epsilon" in done.stdout
    assert "numpy" not in done.stderr


@pytest.mark.parametrize(
    ("content", "how"),
    [
        (TABLE, {}),
        (
            "\ufeffLevels\r\n\r\n"
            + TABLE.replace(",", ";").replace(".", ",").replace("\n", "\r\n"),
            {},
        ),
        (TABLE.replace(",", "\t").replace("sample\t", "").replace("label", "Class"), {}),
        (TABLE.replace("label", "state"), {"label_column": "state"}),
        (TABLE.replace("\n", ",x\n"), {"ignore": ["x"]}),
        (TABLE.replace("label", "x"), {"ignore": ["x"], "label_file": "labels.tsv"}),
        (
            "gene,s1,s2,s3\nKit,2,4,0.5\nGata1,0.5,0.5,3\nActb,1,1,1\n",
            {"transpose": True, "label_file": "labels.tsv"},
        ),
    ],
)
def test_tables_as_people_save_them(content, how):
    Path("labels.tsv").write_text("sample\tstate\ns3\tdown\ns1\tup\ns2\tup\ns4\tup\n")
    Path("table.gz").write_bytes(gzip.compress(content.encode()))
    data = read_data(["table.gz"], Reading(**how))
    np.testing.assert_array_equal(data.X, X)
    assert (data.ids.tolist(), data.y.tolist()) == (["s1", "s2", "s3"], ["up", "up", "down"])
    assert data.axes["feature"].tolist() == ["Kit", "Gata1", "Actb"]


def test_numbered_ids_are_not_inputs():
    Path("table.csv").write_text("a,ID,y\n0.5,7,0\n1.5,9,1\n")
    data = read_data(["table.csv"], Reading())
    assert (data.ids.tolist(), data.X.tolist()) == ([7, 9], [[0.5], [1.5]])


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("a,b,label\n1,2,x\n3kb,4,y\n5,6,y\n", "row 2: '3kb'"),
        ("a,b,label\n1,2,x\n3,4,\n", "row 2: the column 'label' has no label"),
        ("a,b,label\n(1.5),2,x\n(3.5),4,y\n", "row 1: .* is not a number"),
        ("a,tissue,label\n1,gut,x\n3,gut,y\n", "--ignore"),
    ],
)
def test_doubtful_tables_are_refused(content, message):
    Path("table.csv").write_text(content)
    with pytest.raises(dimer.DimerError, match=message):
        read_data(["table.csv"], Reading())


def test_arrays_with_labels_and_axes():
    np.save("x.npy", X.reshape(3, 1, 3))
    np.save("y.npy", ["up", "up", "down"])
    data = read_data(["x.npy"], Reading(label_file="y.npy", axes=["track", "offset"]))
    assert (data.kind, data.y.tolist()) == ("tracks", ["up", "up", "down"])
    np.savez("split.npz", x_train=X, y_train=[0, 0, 1])
    with pytest.raises(dimer.DimerError, match="'x_train', 'y_train'"):
        read_data(["split.npz"], Reading())
    Path("cut.npy").write_bytes(Path("x.npy").read_bytes()[:-8])
    with pytest.raises(dimer.DimerError, match="cut short"):
        read_data(["cut.npy"], Reading())


class Marker:
    def __reduce__(self):
        return os.mkdir, ("unpickled",)


@pytest.mark.parametrize(("save", "name"), [(np.save, "x.npy"), (np.savez, "x.npz")])
def test_nothing_is_unpickled(save, name):
    save(name, np.array([[Marker()]]))
    with pytest.raises(dimer.DimerError, match="Python objects"):
        read_data([name], Reading())
    assert not Path("unpickled").exists()


def test_fasta_for_each_label_gives_runs():
    Path("a.fa").write_text(">chr1:10-16\nTTGACT\n")
    Path("b.fa").write_text(">chr1:30-36\nTTTTTT\n")
    bound, free = dimer.genomics.read_sequences(["TTGACT", "TTTTTT"]).X
    linear([4 * (bound > free), 0 * free], ["bound", "free"], bias=[0, 6]).save("model.h5")
    options = "--reference example --labels bound --baseline b.fa --epsilon 0 --bed -o out"
    assert run(f"extract model.h5 bound=a.fa free=b.fa {options}") == 0
    assert Path("out/runs.fa").read_text().split()[-1] == "GAC"
    assert Path("out/features.bed").read_text().split()[:3] == ["chr1", "12", "15"]


def test_a_deeptools_matrix_is_known_by_its_header():
    header = {"sample_labels": ["TAL1"], "sample_boundaries": [0, 2], "ref point": "TSS"}
    header |= {"upstream": 10, "downstream": 10, "bin size": 10}
    header |= {"group_labels": ["up", "down"], "group_boundaries": [0, 1, 2]}
    rows = "chr1\t50\t90\tKit\t.\t+\t2\t0\nchr1\t150\t190\tMyb\t.\t+\t0\t3\n"
    Path("matrix").write_text(f"@{json.dumps(header)}\n{rows}")
    data = read_data(["matrix"], Reading())
    assert (data.X.tolist(), data.y.tolist()) == ([[[2, 0]], [[0, 3]]], ["up", "down"])


def test_from_ordinary_files_to_regions(capsys):
    simulated = dimer.genomics.simulate_g1e(400, folder=".")
    assert run("dataset genes.gtf GATA1.bw Tal=TAL1.bw --differential deseq2.csv -o data.h5") == 0
    data = dimer.load_dataset("data.h5")
    np.testing.assert_array_equal(data.X, simulated.X[:, :2])
    assert (data.axes["track"].tolist(), data.y.tolist()) == (
        ["GATA1", "Tal"],
        simulated.y.tolist(),
    )
    assert run("train data.h5 --architecture linear --epochs 5 --holdout chr1 chr2 -o net.h5") == 0
    assert dimer.load_model("net.h5").metrics["examples"] == 80
    assert "auc 0." in capsys.readouterr().out
    assert run("extract net.h5 data.h5 --epsilon 0.05 --bed -o out") == 0
    largest = text.read_table("out/regions.tsv").groupby("label")["direction"].first()
    assert largest.to_dict() == {"induced": "enriched", "repressed": "depleted"}
    assert Path("out/features.bed").read_text().startswith("chr1\t")


def test_inspect_knows_each_kind_of_file(capsys):
    run(EXTRACT)
    dimer.Dataset(X).save("data.h5")
    np.save("x.npy", X)
    shown = {"model.h5": "classes: 'up', 'down'", "out/result.h5": "Features of 2 label averages"}
    shown |= {"table.csv": "up (2), down (1)", "data.h5": "3 examples", "x.npy": "3 examples"}
    for path, words in shown.items():
        capsys.readouterr()
        assert run(f"inspect {path}") == 0
        assert words in capsys.readouterr().out


def test_a_published_model_on_real_digits(real_data):
    digits = dimer.datasets.mnist([4, 9], path=real_data / "mnist", split="test", binarize=False)
    np.savez("digits.npz", X=digits.X, y=digits.y)
    model = real_data / "models" / "mnist_k3_mlp_logits.h5"
    assert run(f"extract {model} digits.npz --restrict 4 9 --epsilon 0.01 -o out") == 0
    features = np.zeros((2, 28, 28))
    for row in text.read_table("out/features.tsv").itertuples():
        features[[4, 9].index(row.label), row.row, row.col] = row.value
    assert dimer.load_model(model).logits(features)[:, [4, 9]].argmax(axis=1).tolist() == [0, 1]
    assert features.sum() < digits.X.mean(axis=0).sum()


def test_the_demo_runs_without_a_framework_or_a_display():
    script = (
        "import sys; from dimer.cli import main; main(['demo']);"
        "print({'torch', 'keras', 'tensorflow'} & sys.modules.keys())"
    )
    done = fresh("-c", script, MPLBACKEND="", DISPLAY="")
    assert (done.stderr, done.stdout.splitlines()[-1]) == ("", "set()")
    summary = dimer.load_result("dimer-demo/mnist/result.h5").summary
    assert (summary["status"] == "verified").all()
    assert Path("dimer-demo/mnist/features.png").stat().st_size < 100_000


def test_the_g1e_demo_recovers_what_was_planted(capsys):
    assert run("demo g1e --figures none -o out") == 0
    assert "SIMULATED" in capsys.readouterr().out
    features = text.read_table("out/features.tsv")
    enhancer = features["track"].isin(["GATA1", "TAL1"]) & features["offset"].between(500, 1999)
    upstream = (features["track"] == "TAL1") & features["offset"].between(-3000, -1501)
    assert features["area"][enhancer | upstream].sum() > 0.9 * features["area"].sum()


def test_groups_come_from_a_table():
    Path("sets.csv").write_text("gene,set\nKit,stem\nActb,stem\n")
    assert run(EXTRACT + " --group-file sets.csv --labels up --baseline zero") == 0
    assert text.read_table("out/features.tsv")["feature"].tolist() == ["Kit", "Actb"]


def test_fasta_reaches_a_model_that_takes_the_bases_first(capsys):
    build, kernel = Builder((4, 6)), np.zeros((24, 2))
    kernel[2 * 6 + 1, 1] = 5  # G at position 1
    dimer.Model(build.graph(build.dense(build.flatten("input"), kernel, [2, 0]))).save("dna.h5")
    Path("a.fa").write_text(">a\nAGATAC\n")
    line = "extract dna.h5 a.fa --reference example --epsilon 0.1 -o out"
    Path("b.fa").write_text(">b\nATATAC\n")
    for options in ("", "--axes base position", "--baseline b.fa"):
        assert run(f"{line} {options}") == 0, capsys.readouterr().err
        assert set(text.read_table("out/features.tsv")["position"]) == {1}


def test_head_says_what_bare_outputs_mean(capsys):
    build = Builder((3,))
    dimer.Model(build.graph(build.dense("input", np.eye(3))), head="undecided").save("bare.h5")
    np.save("X.npy", 3 * np.eye(3) + 1)
    line = "extract bare.h5 X.npy --reference example --baseline zero --epsilon 0.1 -o out"
    assert run(line) == 1
    assert "bare outputs" in capsys.readouterr().err
    assert run(f"{line} --head logits") == 0
    assert dimer.load_result("out/result.h5").summary["label"].tolist() == [0, 1, 2]
    assert run(f"{line} --head regression --readout 1") == 0
    assert dimer.load_result("out/result.h5").numeric
    assert run(f"{line} --head scores") == 1
    assert "--head" in capsys.readouterr().err


def test_a_plain_array_has_the_letters_that_the_model_names():
    # The model counts its second column, which it calls G.
    build = Builder((12, 4))
    weights = np.tile([0.0, 1, 0, 0], 12)[:, None]
    graph = build.graph(build.dense(build.flatten("input"), weights))
    axes = {"position": np.arange(12), "base": list("AGCT")}
    dimer.Model(graph, head="regression", input_axes=axes).save("agct.h5")
    np.save("X.npy", np.eye(4)[[[0, 2, 3, 1, 0, 2, 3, 0, 2, 3, 0, 0]]])
    line = "extract agct.h5 X.npy --reference example --baseline zero --epsilon 0.1 -o out"
    for options in ("", " --axes position base"):
        assert run(line + options) == 0
        features = text.read_table("out/features.tsv")
        assert features[["position", "base"]].to_numpy().tolist() == [[3, "G"]]


def test_a_folder_called_control_does_not_hide_that_baseline():
    genes = dimer.genomics.simulate_g1e(120, unchanged=True)
    genes.save("genes.h5")
    fitted = LogisticRegression(max_iter=1000).fit(genes.X.reshape(len(genes), -1), genes.y)
    dimer.from_sklearn(fitted).save("model.h5")
    Path("control").mkdir()
    assert run("extract model.h5 genes.h5 --epsilon 0.1 --baseline control --no-test -o out") == 0
    assert dimer.load_result("out/result.h5").settings["baseline"] == "control"


def test_several_models_are_averaged_over_both_strands_in_tiles():
    for name, weight in (("a.h5", 2), ("b.h5", 6)):
        build = Builder((8, 4))
        counts_c = build.dense(build.flatten("input"), np.tile([0, weight, 0, 0], 8)[:, None])
        dimer.Model(build.graph(counts_c)).save(name)
    Path("x.fa").write_text(">x\nAACCTTGG\n")
    Path("y.fa").write_text(">y\nCCAAAAAA\n")
    options = "--reference example --baseline zero --epsilon 0 --tile 2 --batch-size 3 -o out"
    for strands, starts in (("", [2, 0]), ("--both-strands", [2, 6, 0])):
        assert run(f"extract a.h5 b.h5 x=x.fa y=y.fa {options} {strands}") == 0
        assert text.read_table("out/runs.tsv")["from"].tolist() == starts
    result = dimer.load_result("out/result.h5")
    assert result.summary["reference_output"].tolist() == [8, 4]
    assert result.settings["batch_size"] == 3


def test_protein_is_read_with_its_alphabet(capsys):
    Path("p.fa").write_text(">p\nMKLHE*\n")
    assert run("inspect p.fa") == 1
    assert "--alphabet 'protein'" in capsys.readouterr().err
    assert read_data(["p.fa"], Reading(alphabet="protein")).X.shape == (1, 5, 20)


@pytest.mark.parametrize(
    "content",
    [
        "chr1\t0\t10\t1.5\nchr1\t10\t20\t2.5\nchr1\t20\t30\t1.0\n",
        "MEME version 4\n\nALPHABET= ACGT\n\nMOTIF a b\n0.1 0.2 0.3 0.4\n",
    ],
)
def test_inspect_says_what_it_took_other_text_for(content, capsys):
    Path("other.txt").write_text(content)
    assert run("inspect other.txt") == 1
    message = capsys.readouterr().err
    assert "As a table of examples" in message
    assert "peaks, genes or motifs" in message
    assert message.count("'chr1'") <= 1


def test_inspect_does_not_call_peaks_on_a_genome_a_table(capsys):
    Path("p.bed").write_text("chr1\t10\t20\n")
    Path("g.fa").write_text(">chr2\nACGTACGT\n")
    assert run("inspect p.bed --genome g.fa --length 4") == 1
    message = capsys.readouterr().err
    assert message.startswith("dimer: error: No peak has a sequence")
    assert "dimer dataset" not in message


def test_extract_names_the_inputs_of_a_table(capsys):
    assert run(f"{EXTRACT} --baseline zero") == 0
    out = capsys.readouterr().out
    assert "\nup: Kit\n" in out
    assert "\ndown: Gata1\n" in out


def test_inspect_takes_the_folder_of_a_run(capsys):
    run(EXTRACT)
    capsys.readouterr()
    assert run("inspect out") == 0
    assert capsys.readouterr().out.startswith("Features of 2 label averages")


def test_the_columns_that_could_be_labels_are_named(capsys):
    dimer.Dataset(X, info=pd.DataFrame({"leiden": ["up", "up", "down"]})).save("cells.h5")
    assert run("extract model.h5 cells.h5 -o out") == 1
    assert "--label-column (it has 'leiden')" in capsys.readouterr().err
    assert run("inspect cells.h5") == 0
    assert "columns: 'leiden'" in capsys.readouterr().out


def test_sequences_without_labels_are_shown_the_way_on(capsys):
    linear(np.ones((2, 6, 4))).save("dna.h5")
    Path("a.fa").write_text(">a\nAGATAC\n")
    assert run("extract dna.h5 a.fa -o out") == 1
    assert "--reference example" in capsys.readouterr().err
