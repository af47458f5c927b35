import json
import os
import signal
import socket
import subprocess
import sys
import time
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pytest
from cases import noise, write_envi, write_tiff

import imgkit
from imgkit.many.workers import run_jobs


def files_in(folder):
    return sorted(str(path.relative_to(folder)) for path in Path(folder).rglob("*") if path.is_file())


def many_scans(folder, count, shape=(20, 30, 3)):
    folder.mkdir()
    return [write_tiff(folder / f"s{index}.tif", noise(shape, seed=index)) for index in range(count)]


def wait_for(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.005)


def test_folders_pairs_clashes_and_a_bad_file(cli, tmp_path):
    (tmp_path / "in/deep").mkdir(parents=True)
    for name in ("a.tif", "deep/a.tif", "batch.tif"):
        write_tiff(tmp_path / "in" / name, noise((9, 9, 2)))
    write_envi(tmp_path / "in/a.img", noise((9, 9, 4)))
    for name in ("bad.tif", "notes.txt", "._a.tif"):
        (tmp_path / "in" / name).write_text("no image")
    for summary in ("4 done, 0 already done, 1 failed\n", "0 done, 4 already done, 1 failed\n"):
        ran = cli("batch", "stats", "in", "in/a.hdr", "--out", "in/out", "--json", "--plot", "png")
        assert (ran.status, ran.out, ran.err.count("\n"), "bad.tif" in ran.err) == (1, summary, 1, True)
    assert [name for name in files_in("in/out") if name.endswith("json")] == [
        "a.img.json",
        "a.tif.json",
        "batch-2.json",
        "batch.json",
        "deep/a.json",
    ]
    assert len(json.loads(Path("in/out/a.img.json").read_text())["bands"]) == 4
    assert cli("batch", "info", "in", "--out", "other").out == "4 done, 0 already done, 1 failed\n"
    record = json.loads(Path("in/out/batch.json").read_text())
    assert (record["format_version"], [scan["status"] for scan in record["scans"]].count("failed")) == (1, 1)


def test_per_band_files_are_grouped(tmp_path):
    values = noise((9, 9, 11))
    for scan, band in np.ndindex(2, 11):
        write_tiff(tmp_path / f"IMG_{scan}_{band + 1}.tif", values[:, :, band, None] + scan)
    imgkit.batch("pool", tmp_path / "*.tif", tmp_path / "out", group="_*.tif", size=1)
    assert files_in(tmp_path / "out") == ["IMG_0.tif", "IMG_1.tif", "batch.json"]
    np.testing.assert_array_equal(imgkit.open(tmp_path / "out/IMG_1.tif"), values + 1)


def test_changes_are_redone_and_other_files_are_safe(tmp_path):
    scans, out = many_scans(tmp_path / "in", 3), tmp_path / "out"

    def statuses(command="edges", **options):
        return [scan.status for scan in imgkit.batch(command, tmp_path / "in", out, format="npy", **options)]

    assert statuses() == ["done"] * 3
    before = scans[0].stat()
    write_tiff(scans[0], noise((20, 30, 3), seed=9))
    os.utime(scans[0], ns=(before.st_atime_ns, before.st_mtime_ns))
    (out / "s1.npy").unlink()
    assert statuses() == ["done", "done", "skipped"]
    (out / "s2.npy").write_text("the user's own")
    assert statuses(method="sobel") == ["done", "done", "failed"]
    assert statuses("preview") == ["failed"] * 3
    np.testing.assert_array_equal(np.load(out / "s0.npy"), imgkit.edge_map(scans[0], "sobel"))
    assert statuses(method="sobel", overwrite=True) == ["skipped", "skipped", "done"]


class Crashing(NamedTuple):
    number: int

    def run(self, threads):
        if self.number == 2:
            os.kill(os.getpid(), signal.SIGKILL)
        return self.number


def test_a_crash_costs_only_its_own_job():
    outcomes = dict(run_jobs([Crashing(number) for number in range(6)], 2, None, None))
    assert [outcomes[index].value for index in range(6)] == [0, 1, None, 3, 4, 5]
    assert "died" in outcomes[2].error


@pytest.mark.parametrize("how", [signal.SIGINT, signal.SIGKILL])
def test_a_stopped_batch_resumes(cli, tmp_path, how):
    many_scans(tmp_path / "in", 60, (300, 300, 8))
    arguments = ["batch", "edges", "in", "--out", "out", "--sigma", "30", "--workers", "1"]
    with subprocess.Popen([sys.executable, "-m", "imgkit", *arguments], stderr=subprocess.PIPE) as process:
        wait_for((tmp_path / "out/s3.png").exists)
        process.send_signal(how)
        assert b"Traceback" not in process.stderr.read()  # ends when the workers have gone, too
    first = (tmp_path / "out/s0.png").stat()
    ran = cli(*arguments)
    assert (ran.status, 0 < int(ran.out.split()[0]) < 60) == (0, True)
    assert (len(files_in("out")), (tmp_path / "out/s0.png").stat().st_mtime_ns) == (61, first.st_mtime_ns)


def test_a_cluster_that_loses_a_worker(tmp_path):
    scans, local = (
        many_scans(tmp_path / "in", 40, (200, 200, 8)),
        ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"],
    )
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    address, dask = f"tcp://127.0.0.1:{port}", [sys.executable, "-m", "dask"]
    commands = [["scheduler", "--port", str(port)], *[["worker", address, "--nthreads", "1", "--no-nanny"]] * 2]
    processes = [
        subprocess.Popen([*dask, *command, *local], cwd=tmp_path, stderr=subprocess.DEVNULL) for command in commands
    ]
    try:
        from distributed import Client

        with Client(address) as client:
            client.wait_for_workers(2, timeout=60)
        options = {"format": "npy", "sigma": 9, "progress": lambda share: share > 0.2 and processes[1].kill()}
        results = imgkit.batch("edges", tmp_path / "in", tmp_path / "out", scheduler=address, **options)
        assert processes[1].wait(5) == -signal.SIGKILL
    finally:
        for process in processes:
            process.kill()
            process.wait()
    assert ([result.status for result in results], len(files_in(tmp_path / "out"))) == (["done"] * 40, 41)
    for scan, result in zip(scans, results, strict=True):
        np.testing.assert_array_equal(np.load(result.outputs[0]), imgkit.edge_map(scan, sigma=9))


def test_whole_scans_are_not_grouped(tmp_path):
    for name, depth in {"field_may": 4, "field_june": 4, "IMG_1": 1, "IMG_2": 1, "IMG_all": 2}.items():
        write_tiff(tmp_path / f"{name}.tif", noise((8, 8, depth)))
    scans = imgkit.batch("pool", tmp_path, tmp_path / "out", group="_*.tif", size=1)
    depths = {os.path.basename(scan.outputs[0]): imgkit.open(scan.outputs[0]).depth for scan in scans}
    assert depths == {"field_may.tif": 4, "field_june.tif": 4, "IMG.tif": 2, "IMG_all.tif": 2}
