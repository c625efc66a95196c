import time
import tomllib

from jobrec.pipeline.settings import loading
from jobrec.tasks import run
from jobrec.tasks.tuning import search_space, tune
from tests.tasks.helpers import lists


def test_every_value_in_the_search_space_is_a_valid_setting():
    default = loading.preset("default")
    space = search_space(loading.combine([default]))
    assert {"fm", "ranker", "models.item_knn", "ensembles.stack"} <= set(space)
    for part, choices in space.items():
        for name, values in choices.items():
            for value in values:
                layer = tomllib.loads(loading.as_overrides({f"{part}.{name}": value})[0])
                assert loading.combine([default, layer])


def test_tuning_resumes_and_writes_a_config_whose_models_are_cached(board):
    data, out = board
    lines = []
    for _ in range(2):
        written = tune(data, out, "smoke", [], seconds=600, trials=1, tell=lines.append)
    assert [line.split(",")[0] for line in lines] == ["Trial 1", "Trial 2"]
    assert tomllib.loads(written.read_text())["folds"]["max_tune"] == 2
    assert run(data, out, config=written, task="Select").ran == []


def test_no_trial_starts_once_the_time_is_up_and_the_outputs_stay(board):
    data, out = board
    before, lines = lists(out), []

    def slowly(line):
        lines.append(line)
        time.sleep(1.1)

    tune(data, out, "smoke", [], seconds=1, trials=5, tell=slowly)
    assert len(lines) == 1
    assert lists(out) == before
