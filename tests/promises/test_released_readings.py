"""Results on files that are read or split otherwise today are still rebuilt. `write_readings.sh` shows the files."""

from pathlib import Path

import pytest
import trials

import gnnbench
from gnnbench.data.prepare import prepare
from gnnbench.errors import InputError
from gnnbench.spec.catalog import load_benchmark
from gnnbench.store import ledger

OUT = Path("out")


@pytest.fixture(autouse=True)
def readings(unpack, tmp_path, monkeypatch):
    monkeypatch.chdir(unpack("readings", tmp_path))


def test_verify_rebuilds_the_data_and_folds_as_they_were():
    trials.sql(OUT, f"UPDATE results SET record = replace(record, '/srv/readings', '{Path.cwd()}')")
    found = gnnbench.verify(OUT, sample=0)
    assert (found.problems, len(found.table)) == ([], 8)


def test_verify_takes_moved_files_that_have_since_answered_todays_questions():
    for name, answer in {"loans": "bipartite: true", "fraud": "unlabelled: [unknown]\n  ignore: [leak]"}.items():
        file = Path(f"{name}.yaml")
        file.write_text(file.read_text().replace("data:\n", f"data:\n  {answer}\n"))
    assert gnnbench.verify(OUT, sample=0, benchmarks=sorted(map(str, Path().glob("*.yaml")))).problems == []


@pytest.mark.parametrize("name", ["apart", "proteins", "twins", "held"])
def test_a_changed_reading_has_other_digests(name):
    with ledger.read(OUT) as book:
        [then] = [record.data for record in book.results() if record.benchmark == name]
    now = prepare(load_benchmark(f"{name}.yaml"), None)
    assert (now.data_digest, now.split_digests[0]) != (then.digest, then.split_digests[0])


@pytest.mark.parametrize(("name", "key"), [("loans", "bipartite: true"), ("fraud", "unlabelled"), ("codes", "ignore")])
def test_a_further_run_of_a_doubtful_file_names_the_key_that_settles_it(name, key):
    with pytest.raises(InputError, match=f"`{key}"):
        prepare(load_benchmark(f"{name}.yaml"), None)
