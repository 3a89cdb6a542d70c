"""Settings as a folder of files."""

import pytest

from scorewatch import ConfigError, Monitor
from scorewatch.config import load_config

FILES = {
    "platform.toml": '[defaults]\nretention = "30d"\n[limits]\nmodels = 50\n',
    "risk.toml": '[teams.risk]\nmodels = ["fraud"]\n[models.fraud]\nthreshold = 0.3\n',
    "teams/ads.toml": '[teams.ads]\nmodels = ["ads-*"]\n[models.ads-1]\n[defaults.alarms]\nmin_drop = 0.1\n',
}


def write(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)
    return folder


def test_a_folder_is_the_same_as_its_files_in_one(tmp_path):
    others = {"README.md": "# Ours", "risk.toml~": FILES["risk.toml"], ".risk.toml": FILES["risk.toml"]}
    folder = write(tmp_path / "settings", FILES | others)
    write(tmp_path, {"one.toml": "".join(FILES.values())})
    assert load_config(folder) == load_config(tmp_path / "one.toml")
    with Monitor(folder) as monitor:
        assert [(own.model, own.threshold) for own in monitor.models()] == [("ads-1", None), ("fraud", 0.3)]


def test_a_mounted_config_map_is_read_once(tmp_path):
    write(tmp_path / "..2026_01_31_10_00_00.123", FILES)
    (tmp_path / "..data").symlink_to("..2026_01_31_10_00_00.123")
    for name in ("platform.toml", "risk.toml", "teams"):
        (tmp_path / name).symlink_to(f"..data/{name}")
    assert list(load_config(tmp_path).teams) == ["risk", "ads"]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (
            "[models.fraud]\nthreshold = 0.3",
            r"models.fraud.threshold is set in .*new.toml and in .*risk.toml",
        ),
        ("[models.fraud.threshold]\nv1 = 0.3", r"threshold is set in .*new.toml and in .*risk.toml"),
        ('[teams.risk]\nmodels = ["x"]', r"teams.risk.models is set in .*new.toml and in .*risk.toml"),
        (
            '[teams.new]\nmodels = ["*-eu"]',
            r"new.toml and .*ads.toml: teams 'new' and 'ads' both .* 'ads--eu'",
        ),
        ('[models.new]\nretention = "soon"', r"new.toml: in models.new with \[defaults\], retention"),
        ("[team.new]", r"unknown key 'team' in .*new.toml: did you mean 'teams'"),
        ("[", r"new.toml is not valid TOML"),
    ],
)
def test_a_mistake_names_its_files(tmp_path, text, cause):
    with pytest.raises(ConfigError, match=cause):
        load_config(write(tmp_path, FILES | {"new.toml": text}))


def test_a_top_level_receiver_in_two_files_is_taken_for_a_mistake(tmp_path):
    with pytest.raises(ConfigError, match=r"a.toml and in .*b.toml.*\[\[teams.NAME.notify\]\]"):
        load_config(write(tmp_path, {f"{name}.toml": f'[[notify]]\nurl_env = "{name}"' for name in "ab"}))


def test_a_folder_with_no_settings_or_a_broken_link_is_refused(tmp_path):
    with pytest.raises(ConfigError, match=r"has no \.toml file"):
        load_config(tmp_path)
    (write(tmp_path, FILES) / "gone.toml").symlink_to("nowhere")
    with pytest.raises(ConfigError, match=r"cannot read .*gone\.toml"):
        load_config(tmp_path)
