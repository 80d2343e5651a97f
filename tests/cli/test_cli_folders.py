"""A command holds its folder, spares its inputs, and finds another place for a finished fit."""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from made_results import bicluster_result, field_result

import bayesbic as bb
from bayesbic.comparison import candidates
from bayesbic.fitting import fit as fitting
from bayesbic.io.folders import hold
from bayesbic.io.outputs import write_result

QUICK = "fit isa data.csv --k 1"
HOLDER = """
import pathlib, sys
from bayesbic.io.folders import hold
with hold(pathlib.Path("bayesbic-isa")):
    print(flush=True)
    sys.stdin.read()
"""


@pytest.fixture(autouse=True)
def data(tmp_path):
    values = np.random.default_rng(0).normal(size=(40, 16))
    values[:10, :5] += 6
    frame = pd.DataFrame(values).rename(index="g{}".format, columns="s{}".format)
    frame.to_csv(tmp_path / "data.csv")


@pytest.fixture
def during_the_fit(monkeypatch):
    def arrange(action):
        fit_data = fitting.fit_data

        def acting(*arguments, **options):
            monkeypatch.setattr(fitting, "fit_data", fit_data)
            action()
            return fit_data(*arguments, **options)

        monkeypatch.setattr(fitting, "fit_data", acting)

    return arrange


def seed_in(folder):
    return bb.summary(bb.load(folder))["seed"]


def everything():
    return {path: path.is_file() and path.read_bytes() for path in Path().rglob("*")}


@pytest.mark.parametrize("force", ["", "--force"])
def test_two_runs_at_once_take_a_folder_each(command, during_the_fit, force):
    during_the_fit(lambda: command(f"{QUICK} --seed 2 {force}"))
    assert command(f"{QUICK} --seed 1 {force}").status == 0
    assert (seed_in("bayesbic-isa"), seed_in("bayesbic-isa-2")) == (1, 2)
    assert not list(Path().glob("*/.*"))


@pytest.mark.parametrize(
    "line",
    [QUICK, "select plaid data.csv", "predict a data.csv", "compare a b", "simulate plaid", "demo"],
)
def test_no_command_enters_a_folder_that_is_held(command, line):
    with hold(Path("out")):
        done = command(f"{line} --out out --force")
    assert done.status == 2
    assert "another run is using out" in done.err


def test_a_killed_run_frees_its_folder(command):
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", HOLDER], **pipes) as holder:
        holder.stdout.readline()
        assert "another run" in command(f"{QUICK} --out bayesbic-isa").err
        holder.kill()
    assert command(f"{QUICK} --seed 1").status == 0
    assert seed_in("bayesbic-isa") == 1


def test_a_command_that_fails_leaves_nothing(command):
    before = everything()
    assert command("fit isa absent.csv --out deep/below").status == 2
    assert "cannot write in" in command(f"{QUICK} --out data.csv/below").err
    assert everything() == before


def test_an_interrupted_selection_resumes_in_its_folder(command, monkeypatch):
    fit_data, fitted = candidates.fit_data, []

    def stop_at_the_second(*arguments, **options):
        fitted.append(options["k"])
        if fitted == [2, 3]:
            raise KeyboardInterrupt
        return fit_data(*arguments, **options)

    monkeypatch.setattr(candidates, "fit_data", stop_at_the_second)
    monkeypatch.setattr("bayesbic.reporting.report.render_comparison", lambda comparison: "")
    line = "select plaid data.csv --k 2,3 --method layers --criterion bic --workers 1"
    assert command(line).status == 130
    assert command(line).status == 0
    assert (fitted.count(2), fitted.count(3)) == (1, 2)
    assert [path.parent.name for path in Path().glob("*/result.nc")] == ["bayesbic-select"]


@pytest.mark.parametrize("obstacle", ["out/rows.csv", "out/result.nc/"])
def test_a_fit_whose_folder_is_spoilt_goes_elsewhere(command, during_the_fit, obstacle):
    during_the_fit(Path(obstacle).mkdir if obstacle.endswith("/") else Path(obstacle).touch)
    done = command(f"{QUICK} --seed 1 --out out")
    (spare,) = Path().glob("bayesbic-rescued-*")
    assert done.status == 1
    assert spare.name in done.err and spare.name in done.out
    assert seed_in(spare) == 1 and (spare / "rows.csv").exists()
    assert list(Path("out").iterdir()) == [Path(obstacle)]


def test_a_fit_leaves_a_full_disk(command, during_the_fit, monkeypatch, tmp_path_factory):
    roomy = tmp_path_factory.mktemp("roomy")
    monkeypatch.setenv("HOME", str(Path.cwd()))
    monkeypatch.setattr(tempfile, "tempdir", str(roomy))

    def flush(path):
        if not path.is_relative_to(roomy):
            raise OSError(28, os.strerror(28))

    monkeypatch.setattr("bayesbic.io.outputs.flush", flush)
    before = everything()
    done = command(f"{QUICK} --seed 1")
    (spare,) = roomy.iterdir()
    assert f"Wrote {spare}" in done.out and seed_in(spare) == 1
    assert everything() == before


def test_a_save_that_fails_says_where_the_result_went(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(bb.InputError, match=r"cannot write in data\.csv") as raised:
        bb.save(bicluster_result(), "data.csv/result.nc")
    assert bb.summary(bb.load(str(raised.value).partition("saved in ")[2]))["k"] == 2


@pytest.mark.parametrize("force", ["", "--force"])
@pytest.mark.parametrize(
    "line",
    [
        "fit hmrf data.csv --k 2 --labels u/labels.csv --out u",
        "fit hmrf data.csv --k 2 --start u/labels.csv --out u",
        "fit hmrf data.csv --k 2 --labels link.csv --out u",
        "fit hmrf data.csv --k 2 --labels u/labels.csv --out alias",
        "fit plaid u/labels.csv --out u",
        "fit plaid data.csv --config u/rows.csv --out u",
        "select hmrf data.csv --k 2,3 --labels u/labels.csv --out u",
        "predict u data.csv --out alias",
        "predict alias/result.nc data.csv --out u",
        "simulate plaid --config u/edges.csv --out u",
    ],
)
def test_a_command_never_replaces_its_own_input(command, line, force):
    write_result(field_result(np.arange(12) // 6), "u")
    Path("link.csv").symlink_to("u/labels.csv")
    Path("alias").symlink_to("u")
    for config in ("u/rows.csv", "u/edges.csv"):
        Path(config).write_text("seed = 1")
    before = everything()
    done = command(f"{line} {force}")
    assert done.status == 2
    assert "is an input" in done.err and "--force" not in done.err
    assert everything() == before


def test_force_takes_a_folder_that_only_holds_the_input_or_shares_an_options_name(command):
    Path("layers").mkdir()
    Path("data.csv").replace("layers/data.csv")
    for seed in (1, 2):
        line = f"fit plaid layers/data.csv --method layers --out layers --force --seed {seed}"
        assert command(line).status == 0
    assert seed_in("layers") == 2
