"""The memory guards see the limit of a container or a batch job."""

import psutil
import pytest

import bayesbic as bb
from bayesbic.io import limits

MIB = 2**20
V1, V2 = "cgroup cgroup rw,memory", "cgroup2 cgroup2 rw"


@pytest.fixture
def control_group(tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "_PROCESS", tmp_path)

    def make(groups, root, kind, files):
        (tmp_path / "cgroup").write_text(groups)
        mounts = (
            f"1 0 8:1 / / rw - ext4 /dev/a rw\n2 1 0:2 {root} {tmp_path} rw shared:4 - {kind}\n"
        )
        (tmp_path / "mountinfo").write_text(mounts)
        for name, content in files.items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(f"{content}\n")

    return make


@pytest.mark.parametrize(
    ("groups", "root", "kind", "files"),
    [
        ("0::/", "/", V2, {"memory.max": MIB}),
        ("0::/job/step", "/", V2, {"job/memory.max": MIB, "job/step/memory.max": "max"}),
        ("0::/job", "/", V2, {"job/memory.max": MIB, "other/memory.max": 1}),
        ("4:memory:/docker/a\n1:cpu:/", "/docker/a", V1, {"memory.limit_in_bytes": MIB}),
        (
            "4:cpu,memory:/job\n0::/",
            "/",
            V1,
            {"memory.limit_in_bytes": 2**63 - 4096, "job/memory.limit_in_bytes": MIB},
        ),
    ],
)
def test_the_tightest_limit_above_the_process_counts(control_group, groups, root, kind, files):
    assert limits.memory_limit() == psutil.virtual_memory().total
    control_group(groups, root, kind, files)
    assert limits.memory_limit() == MIB


def test_draws_and_data_past_the_limit_are_refused(control_group):
    model = bb.models.plaid(bb.simulate("plaid", rng=0, shape=(60, 20), k=1).data)
    control_group("0::/", "/", V2, {"memory.max": 1024 * MIB})
    with pytest.raises(bb.InputError, match="fewer draws"):
        bb.fit(model, draws=100_000)
    with pytest.raises(bb.InputError, match=r"need 1\.49 GiB.*may use 1\.00"):
        limits.check_size((100_000, 2000))
