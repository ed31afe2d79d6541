"""packfs://, under fsspec's own tests and under those who use fsspec."""

import pickle
import posixpath

import duckdb
import fsspec
import packfs
import pandas
import pyarrow.dataset
import pytest
from fsspec.tests import abstract


class Fixtures(abstract.AbstractFixtures):
    @pytest.fixture
    def fs(self, tmp_path_factory):
        (store := packfs.open(tmp_path_factory.mktemp("store"), "w")).put_many({"top/": b""})
        return fsspec.filesystem("packfs", store=store.target)

    @pytest.fixture
    def fs_join(self):
        return posixpath.join

    @pytest.fixture
    def fs_path(self):
        return "top"


class TestCopy(abstract.AbstractCopyTests, Fixtures):
    pass


class TestGet(abstract.AbstractGetTests, Fixtures):
    pass


class TestPut(abstract.AbstractPutTests, Fixtures):
    pass


class TestOpen(abstract.AbstractOpenTests, Fixtures):
    pass


class TestPipe(abstract.AbstractPipeTests, Fixtures):
    pass


@pytest.fixture
def fs(work):
    made = fsspec.filesystem("packfs", store=work / "store")
    made.pipe({f"t/day={day}/{i}.csv": f"n\n{i}\n".encode() for day in (1, 2) for i in range(5)})
    return made


def test_pandas_writes_and_reads_urls(fs, work):
    frame, options = pandas.DataFrame({"n": range(1000)}), {"store": work / "store"}
    frame.to_parquet("packfs://out/a.parquet", storage_options=options)
    frame.to_csv("packfs://out/a.csv.gz", storage_options=options, index=False)
    assert pandas.read_parquet("packfs://out/a.parquet", storage_options=options).equals(frame)
    assert pandas.read_csv(f"packfs://out/a.csv.gz::{work}/store").equals(frame)


def test_duckdb_and_pyarrow_query_it(fs):
    database = duckdb.connect(config={"autoinstall_known_extensions": False})
    database.register_filesystem(fs)
    query = "select day, sum(n) from read_csv('packfs://t/*/*.csv') group by all order by all"
    assert database.sql(query).fetchall() == [(1, 10), (2, 10)]
    data = pyarrow.dataset.dataset("t", format="csv", filesystem=fs, partitioning="hive")
    assert sorted(data.to_table(filter=pyarrow.dataset.field("day") == 2)["n"].to_pylist()) == [
        *range(5)
    ]
    batches = fs.store.batches("t", glob="4.csv")  # noqa: F841 (DuckDB finds it by its name)
    assert database.sql("select sum(size) from batches").fetchall() == [(8,)]


def test_a_file_keeps_its_state_and_a_failed_transaction_leaves_none(fs):
    with fs.open("t/day=1/0.csv", cache_type="none") as old:
        assert old.read(2) == b"n\n"
        with fs.open("t/day=1/0.csv", "wb") as new:
            new.write(b"all of it is new")
        assert old.read() == b"0\n"
    assert pickle.loads(pickle.dumps(fs)).cat_file("t/day=1/0.csv", -3) == b"new"
    with pytest.raises(ZeroDivisionError), fs.transaction:
        with fs.open("half", "w") as half:
            half.write("half")
        raise ZeroDivisionError
    assert not fs.exists("half")


def test_it_deletes_only_what_it_is_told_to(fs):
    for refused in lambda: fs.rm("t"), lambda: fs.rm_file("t"), lambda: fs.rmdir("t"):
        with pytest.raises(OSError):
            refused()
    fs.mv("t/day=2", "moved", recursive=True)
    fs.rm("t/*/[0-3].csv")
    assert fs.find("t") == ["t/day=1/4.csv"] and len(fs.ls("moved")) == 5
