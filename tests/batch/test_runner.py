"""The runner: the same results wherever tasks run, and none lost."""

import os
import re
import signal
import sqlite3
import subprocess
import sys
import tempfile
import threading
import time
from contextlib import closing
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import jointmodels as jm
from jointmodels.batch.fingerprints import fingerprint
from jointmodels.batch.runner import Runner


@pytest.fixture(autouse=True)
def own_temporary_folder(tmp_path, monkeypatch):
    (tmp_path / "temporary").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path / "temporary"))


def draw(key, seed):
    return np.random.default_rng(seed).normal()


def run(work, keys, identity=None, **settings):
    return Runner(**({} if "client" in settings else {"workers": 1}) | settings).run("Test", work, keys, identity or {})


def deadly(folder):
    """Logs each attempt, and each delivery of the work. Task 2 kills its own worker once, and task 4 always."""

    def log(name):
        with open(folder / name, "a") as file:
            file.write(".")
        return (folder / name).stat().st_size

    class Delivery:
        def __reduce__(self):
            return log, ("deliveries",)

    def work(key, seed, delivery=Delivery()):  # noqa: B008
        if (log(str(key)) == 1 and key == 2) or key == 4:
            os.kill(os.getpid(), signal.SIGKILL)
        return np.random.default_rng(seed).normal()

    return work


def attempts(folder, keys):
    return [(folder / str(key)).stat().st_size for key in keys]


def test_a_seed_follows_the_key_and_the_runs_seed_alone():
    forward, backward = run(draw, [0, 1, "1"]), run(draw, ["1", 7, 0])
    assert (forward[0], forward[2]) == (backward[2], backward[0])
    assert len({each.value for each in forward + run(draw, [0, 1, "1"], seed=1)}) == 6


def test_values_keep_their_bits_and_failures_their_reasons(tmp_path):
    numbers = np.array([[np.pi, np.nan], [-np.inf, 1e-310]])
    table = pd.DataFrame({"id": ["é", "=1"], "n": [2**60, 1], "x": numbers[0]})

    def work(key, seed):
        return {"array": numbers, "table": table, "number": np.float32(0.5) / 1, "ratio": 1 / key}

    for again in (work, None):
        failed, done = run(again, [0, 3], checkpoint=tmp_path / "run")
        assert (failed.value, failed.reason) == (None, "ZeroDivisionError: division by zero")
        assert (done.reason, done.value["ratio"], done.value["number"]) == (None, 1 / 3, 0.5)
        np.testing.assert_array_equal(done.value["array"], numbers)
        pd.testing.assert_frame_equal(done.value["table"], table, check_exact=True)


def test_a_want_of_memory_is_tried_again_on_resuming(tmp_path):
    def starved(key, seed):
        raise MemoryError

    assert "MemoryError" in run(starved, [0], checkpoint=tmp_path / "run")[0].reason
    assert run(draw, [0], checkpoint=tmp_path / "run") == run(draw, [0])


def test_a_killed_local_worker_costs_only_its_own_task(tmp_path):
    keys = list(range(12))
    found, expected = run(deadly(tmp_path), keys, workers=2, checkpoint=tmp_path / "run"), run(draw, keys)
    assert "worker died" in found[4].reason
    assert found[:4] + found[5:] == expected[:4] + expected[5:]
    assert attempts(tmp_path, keys) == [1, 1, 2, 1, 3] + [1] * 7
    assert (tmp_path / "deliveries").stat().st_size <= 2 + 3  # to each worker, and each that replaced one
    assert run(draw, keys, checkpoint=tmp_path / "run") == expected


def test_a_killed_dask_worker_loses_no_finished_task(tmp_path):
    import dask
    from distributed import Client, LocalCluster

    keys, options = [0, 1, 3, 5, 6, 7, 2, 8, 9], {"host": "127.0.0.1", "dashboard_address": None, "silence_logs": 50}
    with (
        dask.config.set({"distributed.scheduler.allowed-failures": 0}),  # so the retry is the runner's own
        LocalCluster(n_workers=1, threads_per_worker=1, **options) as cluster,
        Client(cluster) as client,
    ):
        assert run(deadly(tmp_path), keys, client=client) == run(draw, keys)
        with pytest.raises(jm.ModelError, match="not both"):
            Runner(workers=2, client=client)
    assert attempts(tmp_path, [2]) == [2]
    assert (tmp_path / "deliveries").stat().st_size == 2
    with pytest.raises(jm.ModelError, match="must be running"):
        Runner(client=client)


def test_an_interrupted_run_without_a_checkpoint_says_how_to_resume():
    def interrupted(key, seed):
        if key == 3:
            signal.raise_signal(signal.SIGINT)
        return draw(key, seed)

    with pytest.raises(KeyboardInterrupt) as stop:
        run(interrupted, range(5))
    path = re.fullmatch(r"jointmodels kept 3 finished fits.*checkpoint='(.*)'\.", stop.value.__notes__[0])[1]
    resumed = run(lambda key, seed: "new", range(5), checkpoint=path)
    assert [each.value for each in resumed] == [each.value for each in run(draw, range(3))] + ["new"] * 2
    assert list(Path(tempfile.gettempdir()).iterdir()) == [Path(path)]  # a finished run leaves nothing


SCRIPT = """
import time, numpy as np
from jointmodels.batch.runner import Runner
import sys
assert "distributed" not in sys.modules
work = lambda key, seed: time.sleep(600 * (key > 3)) or np.random.default_rng(seed).normal()
Runner(workers=2, checkpoint="run").run("Test", work, range(8), {})
"""


def stored(path):
    try:
        with closing(sqlite3.connect(f"file:{path}?mode=ro", uri=True)) as connection:
            return connection.execute("SELECT count(*) FROM results").fetchone()[0]
    except sqlite3.OperationalError:
        return 0


def test_ctrl_c_stops_a_script_without_a_main_guard_and_it_resumes(tmp_path):
    (tmp_path / "script.py").write_text(SCRIPT)
    command = [sys.executable, "script.py"]
    with subprocess.Popen(command, cwd=tmp_path, stderr=subprocess.PIPE, text=True, start_new_session=True) as script:
        deadline = time.monotonic() + 300
        while stored(tmp_path / "run") < 4 and script.poll() is None and time.monotonic() < deadline:
            time.sleep(0.05)
        os.killpg(script.pid, signal.SIGINT)  # as a terminal does: to the script and its workers
        errors = script.communicate(timeout=120)[1]  # which ends only when they have all gone
    assert "kept 4 finished fits" in errors
    resumed = run(lambda key, seed: "new", range(8), checkpoint=tmp_path / "run")
    assert [each.value for each in resumed] == [each.value for each in run(draw, range(4))] + ["new"] * 4


def test_a_checkpoint_survives_a_kill_in_mid_write(tmp_path):
    expected = run(draw, range(3), checkpoint=tmp_path / "run")
    size = (tmp_path / "run").stat().st_size
    half_written = (
        "import os, sqlite3; c = sqlite3.connect('run'); c.execute('PRAGMA cache_size = 1');"
        "c.execute('INSERT INTO results VALUES (3, ?)', ['x' * 10**6]); os._exit(1)"
    )
    subprocess.run([sys.executable, "-c", half_written], cwd=tmp_path)
    assert (tmp_path / "run").stat().st_size > size
    resumed = run(lambda key, seed: "new", range(4), checkpoint=tmp_path / "run")
    assert (resumed[:3], resumed[3].value) == (expected, "new")


def test_a_changed_run_is_refused_by_name(tmp_path):
    identity = {"model": 1, "data": pd.DataFrame({"x": [1.0, 2.0]})}
    expected = run(draw, [0], identity, checkpoint=tmp_path / "run")
    with pytest.raises(jm.ModelError, match=r"change in the data\."):
        run(draw, [0], identity | {"data": pd.DataFrame({"x": [1.0, 2.0 + 1e-15]})}, checkpoint=tmp_path / "run")
    with pytest.raises(jm.ModelError, match=r"change in the seed\."):
        run(draw, [0], identity, seed=1, checkpoint=tmp_path / "run")
    assert run(None, [0], identity, checkpoint=tmp_path / "run") == expected


@pytest.mark.parametrize("content", [b"x", b"id,y\n1,2\n" * 50, None])
def test_another_file_is_never_overwritten(tmp_path, content):
    path = tmp_path / "data"
    if content:
        path.write_bytes(content)
    else:
        with closing(sqlite3.connect(path)) as connection:
            connection.execute("CREATE TABLE results (x)")
    before = path.read_bytes()
    with pytest.raises(jm.ModelError, match="as a checkpoint"):
        run(draw, [0], checkpoint=path)
    assert path.read_bytes() == before


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"workers": 0}, "workers must be"),
        ({"seed": -1}, "seed must be"),
        ({"client": "a cluster"}, "distributed.Client"),
        ({"progress": "yes"}, "progress must be"),
        ({"checkpoint": True}, "path of a file"),
        ({"checkpoint": "no/such/folder/run"}, "folder does not exist"),
    ],
)
def test_bad_settings_are_refused(settings, message):
    with pytest.raises(jm.ModelError, match=message):
        run(draw, [0], **settings)


def test_work_that_cannot_be_sent_is_refused():
    lock = threading.Lock()
    with pytest.raises(jm.ModelError, match="workers=1"):
        run(lambda key, seed: lock.locked(), [0, 1], workers=2)


def test_the_progress_bar_counts_tasks(capsys):
    run(draw, range(3), progress=True)
    assert "Test" in capsys.readouterr().err


def defined(source):
    exec(source, namespace := {"__name__": "__main__"})
    return namespace["f"]


def test_fingerprints_see_what_a_result_could_depend_on():
    def model(formula="y ~ t + (1 | id)", **options):
        return jm.Model(jm.Longitudinal(formula, **options), id="id", time="t")

    def things():
        labels = pd.Categorical(["a", "b"])
        return [
            *(model(), model("y ~ t"), model(family="student"), model(limits=(0, None))),
            *(defined(f"k = {k}\ndef g(x): return k * x\nf = lambda x: [g(x) for _ in 'ab']") for k in (1, 2)),
            *(defined(f"f = lambda x: x {sign} 1") for sign in "+-"),
            *(defined(f"def f(x, k={k}): return f(x - k)") for k in (1, 2)),
            *(defined(f"f = (lambda k: lambda x: k)({k})") for k in (1, 2)),
            *(defined(f"class A:\n def __call__(self): return {k}\nf = A()") for k in (1, 2)),
            *(defined(f"import functools\n@functools.cache\ndef f(): return {k}") for k in (1, 2)),
            *(partial(np.add, 1), partial(np.add, 2), partial(np.subtract, 2)),
            *(pd.DataFrame({"x": x}) for x in (labels, labels.reorder_categories(["b", "a"]), ["a", "b"], ["a", "c"])),
            *(pd.DataFrame({name: x}) for name, x in (("x", [1, 2]), ("y", [1, 2]), ("x", ["1", "2"]))),
        ]

    digests = list(map(fingerprint, things()))
    assert len(set(digests)) == len(digests)
    assert digests == list(map(fingerprint, things()))
    assert fingerprint({"a": 5, "b": np.float64(0.5)}) == fingerprint({"b": 0.5, "a": 5.0})


def test_a_fingerprint_copes_with_deep_and_tangled_objects():
    tangle = []
    for _ in range(5000):
        tangle = [tangle, tangle]
    assert fingerprint([tangle, 1]) != fingerprint([tangle, 2])
