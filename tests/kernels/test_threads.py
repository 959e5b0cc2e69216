"""The size of the thread pool, and threads that are at work during a `fork`."""

import math
import os
import subprocess
import sys

import pytest

from pyautograd._C.kernels import thread_count


def run(program):
    subprocess.run([sys.executable, "-W", "ignore", "-c", program], check=True, timeout=120)


def legacy(folder, quota):
    return {f"{folder}/cpu.cfs_quota_us": f"{quota}\n", f"{folder}/cpu.cfs_period_us": "100000\n"}


@pytest.mark.parametrize(
    ("membership", "files", "expected"),
    [
        ("0::/\n", {"cpu.max": "150000 100000\n"}, 1.5),
        ("0::/\n", {"cpu.max": "max 100000\n"}, math.inf),
        ("0::/a/b\n", {"a/cpu.max": "200000 100000\n", "a/b/cpu.max": "300000 100000\n"}, 2),
        ("0::/a\n", {"other/cpu.max": "200000 100000\n"}, math.inf),
        ("5:memory:/m\n4:cpu,cpuacct:/a\n", legacy("cpu/a", 50000) | legacy("cpu/m", 1000), 0.5),
        ("4:cpu,cpuacct:/docker/unseen\n", legacy("cpu", 400000), 4),
        ("4:cpu:/\n", legacy("cpu", -1), math.inf),
        ("nonsense\n", {"cpu.max": "1 0\n"}, math.inf),
    ],
)
def test_cgroup_quota(tmp_path, membership, files, expected):
    for name, text in {**files, "membership": membership}.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    assert thread_count.cpu_quota(str(tmp_path / "membership"), str(tmp_path)) == expected


@pytest.mark.parametrize(("quota", "threads"), [(0.2, 1), (2.5, 3), (99, 8), (math.inf, 8)])
def test_the_default_size_obeys_the_quota(monkeypatch, quota, threads):
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(8), raising=False)
    monkeypatch.setattr(thread_count, "cpu_quota", lambda: quota)
    assert thread_count.initial_threads() == threads


@pytest.mark.parametrize(
    "imports",
    [
        "import threadpoolctl, pyautograd",
        "import sys, pyautograd; assert 'threadpoolctl' not in sys.modules; import threadpoolctl",
    ],
)
def test_threadpoolctl_limits_the_pool(imports):
    run(f"""{imports}
pyautograd.set_num_threads(4)
for api, inside in [(None, 1), ("openmp", 1), ("blas", 4)]:
    with threadpoolctl.threadpool_limits(1, api):
        assert pyautograd.get_num_threads() == inside
    assert pyautograd.get_num_threads() == 4
""")


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
@pytest.mark.parametrize("generator", ["None", "copy.deepcopy(used(pa.Generator()))"])
def test_a_child_draws_though_another_thread_was_drawing(generator):
    run(f"""
import copy, os, signal, threading, time
import pyautograd as pa

def used(generator):
    pa.rand(1, generator=generator)
    return generator

def draw():
    while True:
        pa.randn(1 << 20, generator=generator).sin()

generator = {generator}
pa.set_num_threads(2)
threading.Thread(target=draw, daemon=True).start()
for _ in range(6):  # the first comes while numpy.random is being imported
    if (child := os.fork()) == 0:
        signal.alarm(30)
        pa.randn(1 << 17, generator=generator).sin()
        os._exit(0)
    assert os.waitpid(child, 0)[1] == 0
    time.sleep(0.01)
os._exit(0)
""")
