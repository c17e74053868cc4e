"""Which edits to a user's files retrain the model, and which do not."""

from pathlib import Path

import pytest
import trials

import gnnbench
from gnnbench.usercode.code import from_reference
from gnnbench.usercode.sources import Source, program_digest

SOURCE = '''"""A model."""
import helper

RATE = 0.5

def build(in_channels, out_channels, *, bias=None, act):
    """Build it."""
    if bias:
        in_channels += 1
    out_channels += helper.EXTRA
    return {**bias, "label": "a # b"}

if __name__ == "__main__":
    print(type(build).__name__)
'''


def digest_of(folder, source=SOURCE, file="my.py", helper="EXTRA = 0"):
    folder.mkdir(exist_ok=True)
    (folder / file).write_bytes(source.encode())
    (folder / "helper.py").write_text(helper)
    return from_reference(f"{file}:build", folder).digest


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("RATE = 0.5", "# A comment.\n\n\nRATE = (\n    .50  # type: ignore\n)"),
        ('"""Build it."""', '"""Build the model.\n\n    It has two widths."""'),
        ('"""A model."""\n', ""),
        ('"label"', "'label'"),
        ("\n", "\r\n"),
    ],
)
def test_comments_docstrings_and_layout_do_not_count(tmp_path, old, new):
    assert old in SOURCE
    assert digest_of(tmp_path, SOURCE.replace(old, new), helper="EXTRA = 0  # None.") == digest_of(tmp_path)


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("0.5", "0.50001"),
        ("+= 1", "+= 1.0"),
        ("+= 1", "+= True"),
        ("+= 1", "-= 1"),
        ("bias=None", "bias=0"),
        ("bias=None", "bias=''"),
        ("bias=None, act", "bias, act=None"),
        ("    out_channels +=", "        out_channels +="),
        ("a # b", "a # c"),
        ("**bias", "None: bias"),
        ("if bias:", "if bias"),
    ],
)
def test_every_edit_of_the_program_counts(tmp_path, old, new):
    assert digest_of(tmp_path, SOURCE.replace(old, new)) != digest_of(tmp_path)


@pytest.mark.parametrize(
    "reader", ["RATE = len(build.__doc__)", "open(__file__)", "inspect.getsource(build)", "# type: (int) -> float"]
)
def test_comments_count_where_the_code_may_read_them(tmp_path, reader):
    source = f"{SOURCE}{reader}\n"
    assert digest_of(tmp_path, source.replace("Build it.", "Build.")) != digest_of(tmp_path, source)


def test_the_files_name_counts_only_where_the_code_may_depend_on_it(tmp_path):
    def survives_a_move(**files):
        return digest_of(tmp_path / "a", **files) == digest_of(tmp_path / "b", file="renamed.py", **files)

    assert survives_a_move()
    assert not survives_a_move(source=f"{SOURCE}RATE = len(__name__)")
    assert not survives_a_move(helper="import my\nEXTRA = my.RATE")


def test_a_digest_is_the_same_in_every_version_of_python():
    """Ledgers hold these digests, so a change to the formula also needs a migration in `UserCode.had_digest`."""
    assert program_digest({"my": Source(Path("my.py"), SOURCE.encode())}, "my") == "5a408a14b36b6fa47b7060f703d6037c"


def test_a_commented_and_moved_file_is_not_trained_again_and_still_verifies(tmp_path):
    source = trials.NET.replace("pathlib.Path(__file__)", "pathlib.Path('nowhere/net.py')")
    first, moved, out = tmp_path / "net.py", tmp_path / "moved.py", tmp_path / "out"
    settings = {"trials": 0, "seeds": 1, "out": out, "mlflow": False}
    first.write_text(source)
    gnnbench.run(trials.rings(tmp_path), models=f"{first}:Net", **settings)
    trained = trials.commits(out)
    first.rename(moved).write_text(f"# Now with a comment.\n{source}")
    assert gnnbench.run(trials.rings(tmp_path), models=f"{moved}:Net", **settings).complete
    assert trials.commits(out) == trained
    assert gnnbench.verify(out).table["identical"].tolist() == [2]
