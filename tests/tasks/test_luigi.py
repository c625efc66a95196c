import signal
import subprocess
from pathlib import Path

import luigi
import pytest

from jobrec.pipeline.errors import InputError
from jobrec.tasks import run, selection
from jobrec.tasks.runtime import machine
from jobrec.tasks.runtime.device import automatic_device
from jobrec.tasks.runtime.step import KILLED
from tests.faults.watch import Run
from tests.tasks.helpers import BIN, lists


def by_kind(resources):
    return {name.partition("@")[0].removeprefix("jobrec_"): amount for name, amount in resources.items()}


def test_a_run_under_luigid_gives_the_same_lists_and_shows_names_progress_and_resources(board, luigid):
    data, out = board
    before = lists(out)
    ran = run(data, out, config="smoke", force="Recommend:fm", memory=7, scheduler_url=luigid.url).ran
    assert set(ran) == {
        "Recommend:fm",
        "Ensemble",
        "Ranker",
        "Select",
        "Evaluate",
        "LiveRanker",
        "EvaluateLive",
        "Predict",
        "Export",
        "Report",
        "Pipeline",
    }
    assert lists(out) == before
    tasks = {task["display_name"]: task for task in luigid.ask("task_list").values()}
    assert {task["status"] for task in tasks.values()} == {"DONE"}
    shown = tasks[f"Recommend(out={out}, subject=fm)"]
    assert shown["progress_percentage"] == 100
    assert shown["status_message"].startswith("Built cache/Recommend-fm-")
    assert by_kind(shown["resources"]) == {"cores": machine.cores(), "memory_gb": 3} | (
        {"gpu": 1} if automatic_device() == "cuda" else {}
    )
    totals = {resource["name"]: resource["num_total"] for resource in luigid.ask("resource_list")}
    assert by_kind(totals) == {"cores": machine.cores(), "memory_gb": 7, "gpu": 1}


def test_no_luigid_is_a_clear_error(board, luigid):
    luigid.stop(signal.SIGKILL)
    with pytest.raises(InputError, match="No luigid answers"):
        run(*board, scheduler_url=luigid.url)


def test_plain_luigi_works_with_luigid_and_shares_the_cache(board, luigid):
    data, out = board
    task = ["Pipeline", "--data", data, "--out", out, "--config", "smoke", "--overrides", '["ranker.enabled=false"]']
    plain = [BIN / "luigi", "--module", "jobrec.tasks", "--scheduler-url", luigid.url, "--workers", "2"]
    subprocess.run([*plain, *task], check=True, cwd=Path(__file__).parents[2], timeout=300)
    result = run(data, out, config="smoke", settings={"ranker.enabled": False})
    assert result.ran == []
    assert "ranker" not in result.metrics["jobs"]


def test_a_task_claims_the_memory_that_it_took_last_time_and_all_of_it_after_a_kill(board, monkeypatch):
    config = luigi.configuration.get_config()
    task = selection.pipeline(*board, "smoke", {"fm.device": "cuda"}).upstream["TrainFM:fm"]
    task.earlier_records[task.name]["peak_bytes"] = 4.2e9
    assert by_kind(task.process_resources()) == {"memory_gb": 1, "gpu": 1}, "undeclared, there is one of each"
    monkeypatch.setattr(config, "getintdict", lambda section: machine.capacities(8))
    assert by_kind(task.process_resources()) == {"cores": 1, "memory_gb": 5, "gpu": 1}
    task.fail("failed", KILLED)
    assert by_kind(task.process_resources())["memory_gb"] == 8
    on_cpu = selection.pipeline(*board, "smoke", {"fm.device": "cpu"}).upstream["TrainFM:fm"]
    assert "gpu" not in by_kind(on_cpu.process_resources())


def test_a_worker_that_is_disabled_on_luigids_page_ends_the_run_and_the_next_one_resumes(board, luigid):
    with Run(*board, "--force", "Ensemble", "--scheduler-url", luigid.url) as running:
        luigid.ask("pause")
        running.until("Waiting")
        luigid.ask("disable_worker", worker=luigid.ask("worker_list")[0]["name"])
        assert running.finish() == 1
    assert "worker was disabled" in running.errors
    luigid.ask("unpause")
    assert "Pipeline" in run(*board, config="smoke", scheduler_url=luigid.url).ran


def test_the_device_that_auto_finds_is_in_the_key(board, monkeypatch):
    def key(found):
        monkeypatch.setattr("jobrec.tasks.runtime.request.automatic_device", lambda: found)
        return selection.pipeline(*board, "smoke").upstream["TrainFM:fm"].key

    assert key("cpu") != key("cuda")


def test_where_there_is_a_driver_pytorch_is_asked(monkeypatch):
    from jobrec.models.engine.gpu import choose_device

    monkeypatch.setattr("jobrec.tasks.runtime.device.DRIVERS", ["/dev/null"])
    assert automatic_device() == choose_device("auto").type


def test_a_containers_limits_bound_the_run(monkeypatch):
    monkeypatch.setattr("dask.system.CPU_COUNT", 1)
    monkeypatch.setattr("distributed.system.MEMORY_LIMIT", 5e9)
    assert by_kind(machine.capacities(machine.default_gigabytes())) == {"cores": 1, "memory_gb": 4, "gpu": 1}
