import subprocess
import sys

import pytest
import typer
from ledgers import result, write
from typer.testing import CliRunner

from gnnbench.commands.report import report
from gnnbench.errors import InputError


def invoke(*arguments):
    app = typer.Typer()
    app.command()(report)
    return CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)


@pytest.fixture
def out(tmp_path):
    return write(tmp_path / "out", result("gcn", [[0.5]]), result("gcn"), result("gat"))


def test_data_goes_to_standard_output_and_messages_to_standard_error(out):
    done = invoke(out, "--format", "csv")
    assert done.exit_code == 0
    assert done.stdout.startswith("benchmark,model,metric,mean,std,n,trials,seconds,status,")
    assert len(done.stdout.splitlines()) == 3 and "--all" in done.stderr
    assert len(invoke(out, "--format", "csv", "--all").stdout.splitlines()) == 4
    header = "benchmark,model,stage,fold,trial,seed,params,status,epochs,best_epoch,val,test,seconds,"
    assert invoke(out, "--format", "csv", "--runs").stdout.startswith(header)


def test_an_incomplete_report_is_printed_and_exits_1(varied):
    done = invoke(varied, "--reference", "gcn")
    assert done.exit_code == 1
    assert "toy against gcn" in done.stdout and "gin on toy: 5/10" in done.stderr


@pytest.mark.parametrize(
    ("name", "start"), [("a.csv", "benchmark,"), ("a.md", "### "), ("a.TEX", "\\begin"), ("new/a.html", "<!DOCTYPE")]
)
def test_the_suffix_gives_the_format(out, name, start):
    assert invoke(out, "-o", out / name).stdout == ""
    assert (out / name).read_text().startswith(start)


def test_a_matrix_is_labelled_by_its_file_and_only_what_is_shown_must_be_complete(varied, tmp_path):
    options = ["--layout", "matrix", "--models", "mlp, gcn", "--benchmarks", "toy,links"]
    done = invoke(varied, *options, "-o", tmp_path / "Main_{1}.tex")
    assert done.exit_code == 0 and "Earlier" not in done.stderr
    assert r"\label{tab:main-1}" in (tmp_path / "Main_{1}.tex").read_text()


def test_output_goes_through_a_link(out):
    (out / "link.md").symlink_to(out / "table.md")
    invoke(out, "-o", out / "link.md")
    assert (out / "link.md").is_symlink() and "gcn" in (out / "table.md").read_text()


def test_an_export_is_reported_like_its_source(out, tmp_path):
    assert invoke(out, "--export", tmp_path / "shared").stdout == invoke(tmp_path / "shared").stdout


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [
        ("a.pdf", [], "Give --format"),
        ("ledger.db", ["--format", "csv"], "would overwrite a ledger"),
        ("ledger.db/a.csv", [], "Cannot write"),
        ("a.csv", ["--reference", "nobody"], "Unknown reference model"),
        ("a.csv", ["--models", "gcn,gta"], "Unknown model 'gta'"),
        ("a.csv", ["--benchmarks", "toys"], "Did you mean 'toy'"),
        ("a.csv", ["--models", " ,"], "Name at least one model"),
        ("a.csv", ["--layout", "matrx"], "Did you mean 'matrix'"),
        ("a.csv", ["--layout", "matrix", "--runs"], "Give one of them"),
    ],
)
def test_bad_input_changes_nothing(out, name, options, message):
    before = {path: path.read_bytes() for path in out.iterdir()}
    with pytest.raises(InputError, match=message):
        invoke(out, "-o", out / name, *options)
    assert {path: path.read_bytes() for path in out.iterdir()} == before


@pytest.mark.parametrize(("name", "imported"), [("a.txt", "set()"), ("a.html", "{'matplotlib'}")])
def test_a_report_of_recipes_imports_only_what_it_needs(out, name, imported):
    script = (
        "import sys, pathlib; from gnnbench.commands.report import report;"
        "report([sys.argv[1]], output=pathlib.Path(*sys.argv[1:]));"
        "print({'torch', 'matplotlib', 'sklearn', 'optuna', 'mlflow', 'scipy.stats'} & set(sys.modules))"
    )
    done = subprocess.run([sys.executable, "-c", script, out, name], capture_output=True, text=True)
    assert done.stdout.strip() == imported


@pytest.mark.parametrize("suffix", ["txt", "csv", "md", "tex", "html"])
@pytest.mark.parametrize("options", [[], ["--runs"], ["--reference", "gcn"], ["--layout", "matrix"]], ids=str)
def test_output_replaces_a_report_but_no_file_of_the_users(out, suffix, options):
    (file := out / f"table.{suffix}").touch()
    assert [invoke(out, "-o", file, *options).exit_code for _ in range(2)] == [0, 0]
    file.write_text(mine := "My paper, which quotes a table.\n\n" + file.read_text(encoding="utf-8"), encoding="utf-8")
    with pytest.raises(InputError, match="Remove it, or choose another name"):
        invoke(out, "-o", file, *options)
    assert file.read_text(encoding="utf-8") == mine
