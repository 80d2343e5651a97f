"""The package works where the home folder cannot be written, as in many containers."""

import os
from pathlib import Path

import pytest
from fresh_process import finish, run, start

pytestmark = pytest.mark.skipif(os.name != "posix", reason="sets POSIX homes and modes")
PRINT_FOLDER = "import bayesbic.folders as folders; print(folders.cache_folder())"
PRINT_PYTENSORS = "import bayesbic, pytensor; print(pytensor.config.base_compiledir)"


@pytest.fixture
def private(tmp_path, monkeypatch):
    """Take the home folder away, and give the folder that should serve in its place."""
    (tmp_path / "home").touch()  # not even root can write inside a file
    (tmp_path / "tmp").mkdir()
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    monkeypatch.setenv("TMPDIR", str(tmp_path / "tmp"))
    for name in list(os.environ):
        if name.startswith(("XDG_", "PYTENSOR", "MPLCONFIGDIR", "BAYESBIC_")):
            monkeypatch.delenv(name)
    return tmp_path / "tmp" / f"bayesbic-{os.getuid()}"


def printed_path(source, **variables):
    return Path(run("-c", source, **variables).strip())


@pytest.mark.parametrize("imports", ["bayesbic as bb, pymc", "pymc, bayesbic as bb"])
def test_pymc_plots_and_kernels_work_quietly(private, imports):
    source = f"""
import {imports}, matplotlib.pyplot
print(pymc.draw(bb.Potts.dist(bb.graphs.grid((2, 2)), 2, 0.0, [0, 99]), mode="FAST_COMPILE"))
"""
    printed, warned = finish(start("-c", source))
    assert printed.strip() == "[1 1 1 1]"
    assert "Matplotlib created" not in warned
    assert all(any((private / name).iterdir()) for name in ("kernels", "pytensor", "matplotlib"))
    assert private.stat().st_mode & 0o777 == 0o700


def test_a_user_with_no_account_and_no_home_can_start(private):
    no_account = "import pwd; pwd.getpwuid = {}.__getitem__\n"
    assert printed_path(no_account + PRINT_PYTENSORS, HOME=None).parent == private


def test_the_users_own_settings_win(private, tmp_path):
    assert printed_path(PRINT_FOLDER, BAYESBIC_CACHE=tmp_path / "own") == tmp_path / "own"
    assert printed_path(PRINT_FOLDER, BAYESBIC_CACHE=tmp_path / "home/own") == private
    (tmp_path / "rc").write_text(f"[global]\nbase_compiledir = {tmp_path / 'own'}\n")
    for source in (PRINT_PYTENSORS, f"import pytensor; {PRINT_PYTENSORS}"):
        assert printed_path(source, PYTENSORRC=tmp_path / "rc") == tmp_path / "own"


def test_a_writable_home_is_used_and_the_environment_left_alone(private, tmp_path):
    source = f"import os; old = dict(os.environ); {PRINT_FOLDER}; assert os.environ == old"
    assert printed_path(source, HOME=tmp_path).is_relative_to(tmp_path)
    assert not private.exists()


@pytest.mark.parametrize("flaw", ["open to all", "a link", "another user's"])
def test_a_temporary_folder_that_is_not_private_is_passed_over(private, tmp_path, flaw):
    source = PRINT_FOLDER
    if flaw == "a link":
        (tmp_path / "target").mkdir(0o700)
        private.symlink_to(tmp_path / "target")
    elif flaw == "open to all":
        private.mkdir()
        private.chmod(0o777)
    else:
        private = private.with_name(f"bayesbic-{os.getuid() + 1}")
        private.mkdir(0o700)
        source = f"import os; os.getuid = lambda: {os.getuid() + 1}\n{source}"
    used = printed_path(source)
    assert used != private and used.parent == private.parent
    assert not used.exists() and not any(private.iterdir())
