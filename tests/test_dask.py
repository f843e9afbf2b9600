"""Partitioned Parquet, a cluster on loopback, and Dask's collections."""

import io
import os
import shutil
import socket
from contextlib import chdir
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from cli_samples import clinic, write_clinic
from loopback import HOST, Cluster
from scene_samples import cube, read, refused, run, write, write_farm

import suffice
from suffice import SufficeError
from suffice.cli import predict_parts
from suffice.io import partitions
from suffice.raster import rasters
from suffice.raster.summary import MapSummary
from suffice.runtime import workers

distributed, psutil = pytest.importorskip("distributed"), pytest.importorskip("psutil")
da, dd = pytest.importorskip("dask.array"), pytest.importorskip("dask.dataframe")
CASES = clinic(600, seed=3)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("dask")
    write_farm(folder)
    write_clinic(folder)
    with chdir(folder):
        write("large.tif", np.tile(cube(1), (1, 3, 3)), tiled=True, blockxsize=16, blockysize=16)
        run("fit farm.tif --label labels.tif -o farm --method sprt")
        run("fit train.csv --label diagnosis --prices prices.csv -o clinic --method sprt")
        CASES.to_parquet("whole.parquet", row_group_size=50)
        dd.from_pandas(CASES, npartitions=60).to_parquet("parts")
    return folder


@pytest.fixture(autouse=True)
def within(folder, monkeypatch):
    monkeypatch.chdir(folder)
    monkeypatch.setattr(rasters, "_TILE_PIXELS", 256)


@pytest.fixture(scope="module")
def started():
    with Cluster(workers=0) as cluster:
        yield cluster


@pytest.fixture
def cluster(started):
    started.grow_to(2)
    return started


@pytest.fixture
def client(cluster):
    with distributed.Client(cluster.address, set_as_default=False) as client:
        yield client


def busiest(client, cluster):
    """The place of the worker that holds the most results, so that killing it loses work."""
    held = client.run(lambda dask_worker: (len(dask_worker.data), os.getpid())).values()
    assert max(held)[0] > 0
    return [worker.pid for worker in cluster.workers].index(max(held)[1])


def test_a_folder_of_parts_is_read_in_order_with_no_cluster():
    options = "--id patient --proba --features"
    assert run(f"predict clinic parts {options}").out == run(f"predict clinic whole.parquet {options}").out


def test_folders_stand_for_columns_and_the_output_may_be_parquet(tmp_path):
    CASES.to_parquet(tmp_path / "by sex", partition_cols=["sex"])
    (tmp_path / "by sex" / "_SUCCESS").touch()
    run(f"predict clinic '{tmp_path}/by sex' --id patient -o {tmp_path}/out.parquet")
    found = pd.read_parquet(tmp_path / "out.parquet").sort_values("patient", ignore_index=True)
    expected = pd.read_csv(io.StringIO(run("predict clinic whole.parquet --id patient").out))
    pd.testing.assert_frame_equal(found, expected, check_dtype=False)
    carried = pd.read_csv(io.StringIO(run(f"predict clinic '{tmp_path}/by sex' --id sex").out))
    assert carried.sex.tolist() == sorted(CASES.sex)


def test_bad_parts_are_refused_and_leave_no_output(tmp_path):
    assert "holds no Parquet" in refused(f"predict clinic {tmp_path}")
    assert "in the input folder" in refused("predict clinic parts -o parts/out.parquet")
    shutil.copytree("parts", tmp_path / "parts")
    (tmp_path / "parts" / "part.7.parquet").write_bytes(b"PAR1 and no more")
    assert "part.7.parquet is damaged" in refused(f"predict clinic {tmp_path}/parts -o {tmp_path}/out.csv")
    assert not (tmp_path / "out.csv").exists()


def test_a_map_from_the_cluster_is_the_local_one_and_both_workers_help(cluster, client):
    for source in ("farm large.tif", "large.tif --clusters 4"):
        local = run(f"map {source} -o local.tif --no-preview").out
        assert run(f"map {source} -o far.tif --no-preview --scheduler {cluster.address}").out == local
        assert Path("far.tif").read_bytes() == Path("local.tif").read_bytes()
    assert min(client.run(lambda dask_worker: dask_worker.state.executed_count).values()) > 10


def test_the_cluster_is_on_loopback_only(cluster):
    processes = [psutil.Process(own.pid) for own in (cluster.scheduler, *cluster.workers)]
    ends = [end for own in processes for link in own.net_connections() for end in (link.laddr, link.raddr) if end]
    assert {end.ip for end in ends} == {HOST}


def test_predictions_from_the_cluster_are_the_local_ones(cluster, monkeypatch):
    monkeypatch.setattr(partitions, "_PART_ROWS", 120)
    local = run("predict clinic whole.parquet --id patient --proba").out
    for table in ("parts", "whole.parquet"):
        assert run(f"predict clinic {table} --id patient --proba --scheduler {cluster.address}").out == local


def test_a_workers_errors_and_warnings_reach_the_user(cluster, tmp_path):
    far = f"--scheduler {cluster.address}"
    CASES.drop(columns="glucose").to_parquet(tmp_path / "less.parquet")
    assert "no column 'glucose'" in refused(f"predict clinic {tmp_path}/less.parquet {far}")
    CASES.mask(CASES.index.to_series() == 3, axis=0).to_parquet(tmp_path / "gap.parquet")
    assert "row 4: every cell that is needed is empty" in run(f"predict clinic {tmp_path}/gap.parquet {far}").err
    assert "is not Parquet" in refused(f"predict clinic test.csv {far}")


def test_collections_are_decided_lazily_and_alike_on_the_cluster(client):
    plan, farm, cases = suffice.load("clinic"), suffice.load("farm"), CASES.set_index("patient")
    expected, lazy = plan.decide(cases), plan.decide(dd.from_pandas(cases, npartitions=3))
    labels, proba, measured = client.gather(client.compute([lazy.label, lazy.proba, lazy.measured]))
    assert labels.to_dict() == dict(zip(cases.index, expected.label, strict=True))
    assert (list(proba.columns), proba.to_numpy().tolist()) == (["ill", "well"], expected.proba.tolist())
    assert np.array_equal(measured, expected.measured)
    layers = suffice.map_cube(farm, da.from_array(cube(1), (2, 20, 30)))
    assert np.array_equal(client.gather(client.compute(list(layers[:3]))), suffice.map_cube(farm, cube(1))[:3])


def test_a_map_is_the_same_when_a_worker_is_killed_midway(cluster, client, monkeypatch):
    plan, add = suffice.load("farm"), MapSummary.add
    suffice.map_scene(plan, "large.tif", "local.tif", preview=False)

    def add_and_kill(summary, window, *rest):
        if (window.row_off, window.col_off) == (32, 0):
            cluster.kill_worker(busiest(client, cluster))
        add(summary, window, *rest)

    monkeypatch.setattr(MapSummary, "add", add_and_kill)
    suffice.map_scene(plan, "large.tif", "far.tif", preview=False, scheduler=client)
    assert len(cluster.workers) == 1
    assert np.array_equal(read("far.tif"), read("local.tif"))


def test_predictions_are_the_same_when_a_worker_is_killed_midway(cluster, client, monkeypatch):
    def parts_and_kill(source):
        for count, part in enumerate(partitions.parts_of(source)):
            if count == 30:
                cluster.kill_worker(busiest(client, cluster))
            yield part

    local = run("predict clinic parts --id patient").out
    monkeypatch.setattr(predict_parts, "parts_of", parts_and_kill)
    assert run(f"predict clinic parts --id patient --scheduler {cluster.address}").out == local
    assert len(cluster.workers) == 1


def test_no_scheduler_no_workers_and_a_lost_scheduler_are_errors(monkeypatch):
    monkeypatch.setattr(workers, "CONNECT_SECONDS", 0.3)
    monkeypatch.setattr(workers, "NO_WORKER_SECONDS", 0.1)
    command = "map farm large.tif -o none.tif --no-preview --scheduler"
    with socket.socket() as silent:  # our own port, on which nothing listens
        silent.bind((HOST, 0))
        assert "Cannot reach" in refused(f"{command} tcp://{HOST}:{silent.getsockname()[1]}")
    monkeypatch.setattr(workers, "CONNECT_SECONDS", 2)
    with Cluster(workers=0) as idle:
        assert "no worker" in refused(f"{command} {idle.address}")
        monkeypatch.setattr(
            workers._ClusterThreads, "require_some", lambda crew: idle.scheduler.kill() or crew.threads()
        )
        assert "Lost the Dask scheduler" in refused(f"{command} {idle.address}")
    assert not list(Path().glob("none*"))


@pytest.mark.parametrize("estimator", ["SPRTClassifier", "AutomatonClassifier"])
def test_an_array_is_not_read_until_asked_for(estimator):
    rows, reads = cube().reshape(5, -1).T[::4].astype(float), []
    model = getattr(suffice, estimator)().fit(rows, rows[:, 3] > 2000)
    watched = da.from_array(rows, (200, 2)).map_blocks(lambda own: reads.append(1) or own, meta=np.empty((0, 0)))
    labels, proba, cost = model.predict(watched), model.predict_proba(watched), model.decide(watched).cost
    assert (reads, proba.shape) == ([], (len(rows), 2))
    assert np.array_equal(labels.compute(), model.predict(rows))
    np.testing.assert_allclose(proba.compute(), model.predict_proba(rows))
    assert np.array_equal(cost.compute(), model.decide(rows).cost)
    with pytest.raises(SufficeError, match="expecting 5 features"):
        model.predict(watched[:, :3])


def test_a_frame_may_have_empty_partitions_and_go_to_parquet(tmp_path):
    plan, frame = suffice.load("clinic"), dd.read_parquet("parts")
    late = frame[frame.patient > "P3-0550"]
    late.assign(guess=plan.predict(late)).to_parquet(tmp_path / "out")
    found = pd.read_parquet(tmp_path / "out").sort_index()
    assert found.guess.tolist() == plan.predict(CASES[551:]).tolist()
    with pytest.raises(SufficeError, match="no column 'glucose'"):
        plan.predict(frame.drop(columns="glucose"))
