import csv
import json
import runpy
import shutil
import warnings
from pathlib import Path

import numpy as np
import pytest
from cases import PINES, ROOT, SENTINEL, random_case, write_tiff

import imgkit
from imgkit import ops

faults = runpy.run_path(str(ROOT / "scripts/qa_trials.py"))["faults"]


def checks_of(*arguments):
    return [finding.check for finding in imgkit.check(*arguments).findings]


def assert_faults_are_located(path, band):
    values = imgkit.open(path).read(masked=True).astype(np.float32)
    values.mask = np.ma.getmaskarray(values)
    assert imgkit.check(path).verdict == "pass"
    for check, (faulty, locates) in faults(values, band, len(values) // 2, values.shape[1] // 2).items():
        assert any(finding.check == check and locates(finding) for finding in imgkit.check(faulty).findings), (
            path,
            check,
        )


@pytest.mark.parametrize(("path", "band"), [(PINES, 7), (PINES, 25), (SENTINEL, 0), (SENTINEL, 3)])
def test_each_fault_is_found_and_located(path, band):
    assert_faults_are_located(path, band)


def test_faults_in_other_real_scenes(real_data):
    with warnings.catch_warnings(action="ignore"):
        for name, band in {
            "L7_ETMs.tif": 2,
            "jasper_ridge_aviris.tif": 60,
            "samson/samson_1.img": 100,
            "satellite_collar_cog_uint16.tif": 1,
        }.items():
            assert_faults_are_located(real_data / "scenes" / name, band)
    assert checks_of(real_data / "scenes/micasense_rededge/*.tif") == ["misregistration"]
    assert checks_of(real_data / "scenes/enmap_potsdam_tile.tif") == ["dead-band"]


def test_a_stripe_in_all_bands():
    values = np.asarray(imgkit.open(SENTINEL)).copy()
    values[:, 77] = values[:, 77] * 1.15
    (finding,) = imgkit.check(values).findings
    assert (finding.check, finding.columns, finding.bands) == ("stripe", [77], [0, 1, 2, 3])


@pytest.mark.parametrize("seed", range(60))
def test_every_check_runs_or_says_skipped(seed):
    cube, _ = random_case(seed)
    assessment = imgkit.check(cube)
    assert not {finding.check for finding in assessment.findings} & set(assessment.skipped)
    assert "misregistration" in assessment.skipped or min(cube.shape[:2]) >= 24


def test_limits_by_sensor(tmp_path):
    values = np.asarray(imgkit.open(SENTINEL)).clip(max=3000)
    (tmp_path / "limits.toml").write_text(
        'saturation_warn = 50\n[sensor.mine]\nmatch = "mine_*"\nsaturation_fail = 1\nskip = ["stripe"]'
    )
    mine, other = (
        imgkit.check(write_tiff(tmp_path / name, values), tmp_path / "limits.toml")
        for name in ("mine_1.tif", "other.tif")
    )
    assert (mine.verdict, "stripe" in mine.skipped, other.verdict, imgkit.check(values).verdict) == (
        "fail",
        True,
        "pass",
        "warn",
    )
    with pytest.raises(imgkit.ImgkitError, match="`saturaton` is no limit"):
        imgkit.check(values, {"saturaton": 1})


@pytest.fixture(scope="module")
def report(tmp_path_factory):
    folder, scene = tmp_path_factory.mktemp("qa"), np.asarray(imgkit.open(SENTINEL))
    scans = {f"s{at}": scene[10 * at :, 5 * at :][:200, :200] for at in range(8)}
    scans |= {"<b>x": scans["s0"] // 3, "$a_$": np.asarray(ops.gaussian(scans["s1"], 2)).astype(np.uint16)}
    for name, values in scans.items():
        write_tiff(folder / f"{name}.tif", values)
    (folder / "=1+1.tif").write_text("broken")
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder)
        imgkit.qa.write_report(".", "out")
    return folder / "out"


def test_the_report_lists_the_worst_first(report):
    content = json.loads((report / "report.json").read_text(), parse_constant=pytest.fail)
    found = [
        (scan["path"], scan["verdict"], [each["message"].split()[0] for each in scan["findings"]])
        for scan in content["scans"]
    ]
    assert found[:4] == [
        ("=1+1.tif", "fail", ["=1+1.tif:"]),
        ("$a_$.tif", "warn", ["sharpness"]),
        ("<b>x.tif", "warn", ["brightness"]),
        ("s0.tif", "pass", []),
    ]
    assert content["format_version"] == 1
    rows = list(csv.DictReader((report / "report.csv").read_text().splitlines()))
    assert (len(rows), rows[0]["path"], rows[0]["check"], rows[0]["message"][0]) == (11, "'=1+1.tif", "unreadable", "'")


def test_exit_status_and_overwriting(cli):
    write_tiff(Path("a.tif"), np.asarray(imgkit.open(SENTINEL)).clip(max=3000))
    lines = [
        ["a.tif"],
        ["a.tif"],
        ["a.tif", "--overwrite", "--fail-on", "warn"],
        ["a.tif", "absent.tif", "--overwrite"],
    ]
    assert [cli("qa", *line, "--out", "out").status for line in lines] == [0, 1, 3, 3]


@pytest.mark.skipif(not shutil.which("chromium"), reason="Chromium is not installed")
def test_the_page_in_a_browser(report):
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        page, errors, requests = playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page(), [], []
        page.on("pageerror", lambda error: errors.append(error))
        page.on("request", lambda request: requests.append(request.url))
        page.goto((report / "index.html").as_uri())

        def shown():
            return page.locator(".scan:not([hidden]) .path").all_text_contents()

        assert shown()[:3] == ["=1+1.tif", "$a_$.tif", "<b>x.tif"]
        page.select_option("#verdict", "warn")
        page.select_option("#order", "brightness")
        assert shown() == ["<b>x.tif", "$a_$.tif"]
        page.fill("#name", "<B>")
        assert (shown(), page.locator("#comparison a:not([hidden])").count()) == (["<b>x.tif"], 1)
        assert (
            page.evaluate(
                "Promise.all([...document.querySelectorAll('.scan:not([hidden]) img')]"
                ".map(i => i.decode().then(() => 1)))"
            )
            == [1] * 4
        )
    assert errors == []
    assert all(url.startswith("file:") for url in requests)
