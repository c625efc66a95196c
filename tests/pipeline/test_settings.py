import pytest

from jobrec.pipeline.errors import InputError
from jobrec.pipeline.settings.loading import PRESETS, combine, preset, user_layers


def load(folder, *overrides, config=None):
    return combine([preset("default"), *user_layers(folder, config, overrides)])


def test_later_layers_win_tables_merge_and_lists_are_replaced(tmp_path):
    (tmp_path / "jobrec.toml").write_text('seed = 1\nuse = ["fm"]\n[fm]\nfactors = 1\nbatch = 1\nnegatives = 2')
    (tmp_path / "other.toml").write_text("[fm]\nfactors = 2\nbatch = 2")
    settings = load(tmp_path, "fm.factors=3", config=str(tmp_path / "other.toml"))
    assert (settings.seed, settings.use) == (1, ["fm"])
    assert (settings.fm.factors, settings.fm.batch, settings.fm.negatives) == (3, 2, 2)


def test_an_override_takes_toml_or_a_bare_word(tmp_path):
    settings = load(tmp_path, "fm.device = cpu", 'rules.exclude=["click"]', "folds.cutoffs=[2024-01-02T03:04:05Z]")
    assert (settings.fm.device, settings.rules.exclude) == ("cpu", ["click"])
    assert settings.folds.cutoffs[0].timestamp() == 1_704_164_645


@pytest.mark.parametrize("name", sorted(path.stem for path in PRESETS.glob("*.toml")))
def test_every_preset_loads(tmp_path, name):
    assert load(tmp_path, config=name).use


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_file_is_read_as_editors_save_it(tmp_path, encoding):
    (tmp_path / "jobrec.toml").write_text('[data.events]\n"geöffnet" = "click"\n', encoding=encoding)
    assert load(tmp_path).data.events == {"geöffnet": "click"}


@pytest.mark.parametrize(
    ("override", "message"),
    [
        ("sed=1", "Unknown setting sed. Did you mean seed?"),
        ("fm.factor=8", "Unknown setting fm.factor. Did you mean factors?"),
        ("models.item_knn.neighbors=5", "Unknown setting models.item_knn.neighbors. Did you mean neighbours?"),
        ("ensembles.stack.weight.fm=1", "Did you mean weights?"),
        ("jobs.zzz=1", "The choices are enabled, "),
        ("jobs.per_user=0", "Setting jobs.per_user = 0: "),
        ("fm.factors=many", "Setting fm.factors = 'many': "),
        ("fm.learning_rate=nan", "Setting fm.learning_rate = nan: "),
        ("fm.device=gpu", "'auto', 'cpu' or 'cuda'"),
        ("sample=1.5", "Setting sample = 1.5: "),
        ("use=[]", "Setting use = []: "),
        ("fm=3", "Setting fm = 3: "),
        ("seed", "--set seed: write it as key=value."),
    ],
)
def test_a_bad_setting_is_named(tmp_path, override, message):
    with pytest.raises(InputError) as error:
        load(tmp_path, override)
    assert message in str(error.value)


def test_a_broken_file_is_named_with_its_line(tmp_path):
    (tmp_path / "jobrec.toml").write_text("seed = 1\nsample = = 2\n")
    with pytest.raises(InputError, match=r"jobrec\.toml: .*line 2"):
        load(tmp_path)


def test_an_unknown_config_lists_the_presets(tmp_path):
    with pytest.raises(InputError, match=r"xing: no such file.*xing2016"):
        load(tmp_path, config="xing")
