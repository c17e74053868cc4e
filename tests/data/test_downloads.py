import gzip
import hashlib
import io
import socket
import zipfile
from concurrent.futures import ThreadPoolExecutor
from http.server import BaseHTTPRequestHandler, HTTPServer
from threading import Thread
from urllib.parse import urlsplit

import pooch
import pytest
from torch_geometric.datasets import IMDB, Amazon, HeterophilousGraphDataset

from gnnbench.data.prepare import prepare
from gnnbench.data.sources.downloads import RawFiles, fetch
from gnnbench.errors import InputError, MissingDataError
from gnnbench.spec.catalog import load_benchmark

CONTENT = b"1, 2\n" * 100


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.asked.append(self.path)
        if self.path not in self.server.files:
            self.send_error(404)
            return
        body = self.server.files[self.path]
        self.send_response(200)
        self.send_header("Content-Length", str(len(body) + self.server.shortfall))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass


@pytest.fixture
def downloads(tmp_path, monkeypatch):
    monkeypatch.setenv("GNNBENCH_CACHE", str(tmp_path / "cache"))
    return tmp_path / "cache" / "downloads"


@pytest.fixture
def server(downloads, monkeypatch):
    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.files, server.asked, server.shortfall = {}, [], 0
        server.url = f"http://127.0.0.1:{server.server_port}"
        # Whatever host an address names, the request goes to this server.
        retrieve = pooch.retrieve
        monkeypatch.setattr(pooch, "retrieve", lambda url, **more: retrieve(server.url + urlsplit(url).path, **more))
        Thread(target=server.serve_forever, args=(0.01,)).start()
        yield server
        server.shutdown()


def pinned(url):
    return RawFiles("Set/raw", f"{url}/{{}}", {"a.txt": hashlib.sha256(CONTENT).hexdigest()})


def zipped(files):
    with zipfile.ZipFile(buffer := io.BytesIO(), "w") as archive:
        for name, content in files.items():
            archive.writestr(name, content)
    return buffer.getvalue()


def test_downloads_once_and_again_if_the_copy_is_cut(server, downloads, capsys):
    server.files["/a.txt"] = CONTENT
    with ThreadPoolExecutor(4) as pool:
        assert set(pool.map(fetch, [pinned(server.url)] * 4, [None] * 4)) == {downloads / "Set/raw"}
    assert len(server.asked) == 1
    (downloads / "Set/raw/a.txt").write_bytes(CONTENT[:9])
    assert [file.read_bytes() for file in fetch(pinned(server.url), None).iterdir()] == [CONTENT]
    assert capsys.readouterr() == ("", f"Downloading {server.url}/a.txt\n" * 2)


@pytest.mark.parametrize(
    ("body", "shortfall", "cause"),
    [(None, 0, "answered 404"), (CONTENT[:9], 0, "not the published data"), (CONTENT[:9], 491, "connection failed")],
)
def test_a_failed_download_names_address_and_folder_and_leaves_nothing(server, downloads, body, shortfall, cause):
    server.files, server.shortfall = {"/a.txt": body} if body else {}, shortfall
    with pytest.raises(MissingDataError, match=cause) as error:
        fetch(pinned(server.url), None)
    assert f"{server.url}/a.txt" in str(error.value)
    assert str(downloads / "Set/raw") in str(error.value)
    assert not list((downloads / "Set/raw").iterdir())


def test_offline_a_file_put_there_by_hand_is_used(downloads):
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        files = pinned(f"http://127.0.0.1:{deaf.getsockname()[1]}")
        with pytest.raises(MissingDataError, match="connection failed"):
            fetch(files, None)
        (downloads / "Set/raw/a.txt").write_bytes(CONTENT)
        assert fetch(files, None) == downloads / "Set/raw"


def test_an_unwritable_cache_is_named(server, tmp_path):
    (tmp_path / "cache").touch()
    with pytest.raises(MissingDataError, match="GNNBENCH_CACHE"):
        fetch(pinned(server.url), None)


def test_only_the_expected_names_leave_an_archive(server, downloads):
    server.files["/Set.zip"] = zipped({"Set/a.txt": CONTENT, "../other.txt": b""})
    fetch(RawFiles("Set/raw", f"{server.url}/Set.zip", {"a.txt": None}), None)
    assert [file for file in downloads.rglob("*") if file.is_file()] == [downloads / "Set/raw/a.txt"]


@pytest.mark.parametrize("body", [zipped({"Set/a.txt": CONTENT})[:-30], zipped({"b.txt": CONTENT}), b"<html>"])
def test_a_wrong_archive_counts_for_nothing(server, downloads, body):
    server.files["/Set.zip"] = body
    with pytest.raises(MissingDataError, match=f"Unpack {server.url}/Set.zip"):
        fetch(RawFiles("Set/raw", f"{server.url}/Set.zip", {"a.txt": None}), None)
    assert not list((downloads / "Set/raw").iterdir())


@pytest.mark.parametrize(
    "name", ["cora", "enzymes", "mnist-75", "mnist-superpixels", "questions", "imdb-movies", "tu:NCI1"]
)
def test_a_data_folder_is_only_read_and_nothing_is_downloaded(server, tmp_path, name):
    with pytest.raises(MissingDataError, match=f"is missing.*https://.*{tmp_path / 'data'}"):
        prepare(load_benchmark(name), tmp_path / "data")
    assert not server.asked
    assert not (tmp_path / "data").exists()


def test_a_file_with_another_checksum_is_never_unpickled(server, tmp_path):
    case = load_benchmark("cora")
    (tmp_path / "Cora/raw").mkdir(parents=True)
    for name in case.data.raw_files().checksums:
        (tmp_path / "Cora/raw" / name).write_text("no pickle")
    with pytest.raises(MissingDataError, match="checksum differs"):
        prepare(case, tmp_path)


def test_downloaded_benchmarks_equal_those_of_a_data_folder(server, real_data):
    planetoid = "/kimiyoung/planetoid/af6abf468a772cc055bec88c52e4d6f51b7c37e3/data"
    errica = "/diningphil/gnn-comparison/c524e97193e31195370efc2c3c344dd1d8f5c460/data_splits"
    server.files = {f"{planetoid}/{file.name}": file.read_bytes() for file in real_data.glob("Cora/raw/*")} | {
        "/graphkerneldatasets/PROTEINS.zip": zipped(
            {f"PROTEINS/{f.name}": f.read_bytes() for f in real_data.glob("PROTEINS/raw/*")}
        ),
        f"{errica}/CHEMICAL/PROTEINS_full_splits.json": (real_data / "splits/errica/PROTEINS_splits.json").read_bytes(),
    }
    for case in map(load_benchmark, ["cora", "proteins"]):
        downloaded, local = prepare(case, None), prepare(case, real_data)
        assert (downloaded.data_digest, downloaded.split_digests) == (local.data_digest, local.split_digests)


@pytest.mark.parametrize(
    ("name", "path", "rows"),
    [
        ("hiv", "/datasets/HIV.csv", 41_127),
        ("tox21", "/deepchem/deepchem/fbe3b911a94a6eb8c84c1a9e7ac67a472c49ea80/datasets/tox21.csv.gz", 8_014),
    ],
)
def test_a_table_of_molecules_is_checked_by_its_content(server, real_data, name, path, rows):
    """HIV.csv arrives with a blank line after each row, which changes its bytes and none of its molecules."""
    source, file = load_benchmark(name).data, path.rpartition("/")[2]
    content = (real_data / "moleculenet" / file).read_bytes()
    server.files[path] = content.replace(b"\n", b"\r\n\r\n") if name == "hiv" else content
    assert len(source._checked(fetch(source.raw_files(), None) / file)[0]) == rows


def test_the_extended_sets_come_from_the_addresses_of_pyg_and_ogb(server, real_data):
    def archive(folder, top):
        files = (file for file in (real_data / folder).rglob("*") if file.is_file())
        return zipped({f"{top}{file.relative_to(real_data / folder)}": file.read_bytes() for file in files})

    luo = "/LUOyk1999/tunedGNN/23f9604e8b13a9a6d3faa2f691cd844006979153/medium_graph/data"
    plain = {
        urlsplit(HeterophilousGraphDataset.url).path: "minesweeper/raw/minesweeper.npz",
        urlsplit(Amazon.url).path.rstrip("/"): "Photo/raw/amazon_electronics_photo.npz",
        luo: "splits/luo/amazon-photo_split.npz",
    }
    server.files = {f"{path}/{file.split('/')[-1]}": (real_data / file).read_bytes() for path, file in plain.items()}
    server.files[urlsplit(IMDB.url).path] = archive("IMDB/raw", "")
    server.files["/ogb/data/graphproppred/csv_mol_download/esol.zip"] = archive("ogbg_molesol", "esol/")
    for case in map(load_benchmark, ["minesweeper", "amazon-photo", "imdb-movies", "ogbg-molesol"]):
        downloaded, local = prepare(case, None), prepare(case, real_data)
        assert (downloaded.data_digest, downloaded.split_digests) == (local.data_digest, local.split_digests)
    assert sorted(server.asked) == sorted(server.files)


def test_any_tu_set_is_taken_by_name_with_the_files_that_it_has(server):
    files = {
        "A": "".join(f"{2 * n + 1}, {2 * n + 2}\n" for n in range(40)),
        "graph_indicator": "".join(f"{n // 2 + 1}\n" for n in range(80)),
        "graph_labels": "0\n1\n" * 20,
        "node_labels": "1\n2\n3\n4\n5\n" * 16,
    }
    archive = zipped({f"Toy_1/Toy_1_{part}.txt": text for part, text in files.items()})
    server.files["/graphkerneldatasets/Toy_1.zip"] = archive
    result = prepare(load_benchmark("tu:Toy_1"), None)
    assert (result.benchmark.name, result.dataset.graphs.x.shape, len(result.folds)) == ("tu:Toy_1", (80, 5), 10)
    with pytest.raises(MissingDataError, match="answered 404"):
        prepare(load_benchmark("tu:Toy_2"), None)


def test_ogbn_arxiv_is_unpacked_read_and_counted(server):
    files = {
        **{"raw/edge": "0,1\n2,1\n", "raw/num-node-list": "3\n", "raw/num-edge-list": "2\n"},
        **{"raw/node-feat": "0.5\n0.1\n0.2\n", "raw/node-label": "0\n1\n2\n", "raw/node_year": "2017\n2018\n2019\n"},
        **{"split/time/train": "0\n", "split/time/valid": "1\n", "split/time/test": "2\n"},
    }
    archive = zipped({f"arxiv/{stem}.csv.gz": gzip.compress(text.encode()) for stem, text in files.items()})
    server.files["/ogb/data/nodeproppred/arxiv.zip"] = archive
    with pytest.raises(InputError, match="holds 3 nodes, but ogbn-arxiv has 169,343"):
        prepare(load_benchmark("ogbn-arxiv"), None)
