import os
import re
from dataclasses import replace

import pytest

from streamrec.config.loader import load_settings
from streamrec.config.settings import TABLES, Settings
from streamrec.errors import InputError
from tests.conftest import CHECKOUT


@pytest.fixture
def load(tmp_path, monkeypatch):
    def load(text="", flags=None, **variables):
        ours = {f"STREAMREC_{name}": value for name, value in variables.items()}
        monkeypatch.setattr(os, "environ", ours)
        (tmp_path / "streamrec.toml").write_bytes(text.encode() if isinstance(text, str) else text)
        return load_settings(tmp_path / "streamrec.toml", flags or {})

    return load


def test_flags_beat_variables_which_beat_the_file(load):
    text = "top = 1\nseed = 1\nworkers = 1\n[limits]\nusers = 1\nitems = 1"
    settings = load(text, {"top": "3"}, TOP="2", SEED="2", LIMITS_USERS="2")
    assert (settings.top, settings.seed, settings.workers) == (3, 2, 1)
    assert (settings.limits.users, settings.limits.items) == (2, 1)


def test_a_file_saved_on_windows_with_flags_spelling_is_read(load):
    settings = load('\ufeffstate-dir = "x"\r\n[topics]\r\ndead-letters = "bad"\r\n')
    assert (str(settings.state_dir), settings.topic("dead-letters")) == ("x", "bad")
    assert settings.topic("metrics") == "streamrec.metrics"


@pytest.mark.parametrize("text", ["answer_from = 20250601", 'exclude_times = "20250601/20250602"'])
def test_a_date_without_hyphens_is_not_taken_for_epoch_seconds(load, text):
    with pytest.raises(InputError, match="Write 2025-06-01"):
        load(text)


def test_client_properties_come_dotted_quoted_or_from_variables(load):
    text = '[kafka]\nsasl.username = "me"\nsasl.password = "old"\n'
    text += '"linger.ms" = 5\nsocket.keepalive.enable = true'
    settings = load(text, KAFKA_SASL_PASSWORD="hunter2")
    assert settings.kafka == {
        "sasl.username": "me",
        "linger.ms": "5",
        "socket.keepalive.enable": "true",
        "sasl.password": "hunter2",
    }
    assert "hunter2" not in repr(settings) + settings.redact("bad password hunter2")


def test_urls_are_turned_on_by_a_flag_a_variable_or_any_of_their_settings(load):
    assert not load().urls.enabled
    for settings in (load("urls = true"), load(URLS="1"), load(URLS_PRIVATE="/a;/b")):
        assert settings.urls.enabled
    for flag in (True, False):
        urls = load("[urls]\nquery = 'drop'", {"urls": flag}).urls
        assert (urls.enabled, urls.query) == (flag, "drop")
    urls = load("urls = true", URLS="0", URLS_QUERY="drop").urls
    assert (urls.enabled, urls.query) == (False, "drop")


def test_variables_that_are_not_ours_are_left_alone(load):
    assert load(PORT="tcp://10.0.0.1:80", SERVICE_HOST="x", DATA="x", TOP="") == Settings()
    assert load(WEB_SERVICE_HOST="x", MODEL_SERVICE_HOST="x", HTTP_PORT_80_TCP="x") == Settings()
    of_a_service = ["PORT", "PORT_9092_TCP", "PORT_9092_TCP_ADDR", "SERVICE_HOST", "SERVICE_PORT_A"]
    for service in ("KAFKA", "KAFKA_BOOTSTRAP", "REGISTRY"):
        assert load(**{f"{service}_{name}": "x" for name in of_a_service}) == Settings()


def test_variables_give_lists_and_keys_with_underscores(load):
    settings = load(
        "[only]\napp.live = true\n[types]\nAdd_To_Cart = 2\nbuy = 5",
        MODEL="igsi:sources=2;popular",
        ONLY_TYPES="view;buy",
        TOPICS_DEAD_LETTERS="bad",
        FIELDS_EVENT_ID="[1]",
        TYPES_ADD_TO_CART="3",
    )
    assert settings.model == ("igsi:sources=2", "popular")
    assert (settings.only_types, settings.only) == (("view", "buy"), {"app.live": {"true"}})
    assert (settings.topic("dead-letters"), settings.fields.event_id) == ("bad", ("[1]",))
    assert settings.types == {"add_to_cart": 3, "buy": 5}


def test_only_the_loader_reads_the_environment(load):
    settings = load(TOP="2")
    assert (type(settings), settings.top) == (Settings, 2)
    assert "workers" not in settings.model_fields_set
    assert Settings().top == Settings.parse({}, "").top == 20


def test_a_missing_file_is_an_error(tmp_path):
    with pytest.raises(InputError, match=r"cannot read .*absent\.toml"):
        load_settings(tmp_path / "absent.toml", {})


@pytest.mark.parametrize(
    ("text", "variables", "message"),
    [
        (
            "bootstrapp = 'x'",
            {},
            "streamrec.toml: unknown option 'bootstrapp'. Did you mean 'bootstrap'?",
        ),
        ("[limits]\nuser = 5", {}, "limits: unknown option 'user'. Did you mean 'users'?"),
        ("", {"WORKER": "2"}, "Did you mean 'STREAMREC_WORKERS'?"),
        ("", {"TOP": "many"}, "top: Input should be a valid integer"),
        ("checkpoint_every = nan", {}, "checkpoint_every: Input should be a finite number"),
        ("prefix = 'a b'", {}, "prefix: use 1 to 200 ASCII letters"),
        ("top = ", {}, "is not valid TOML: Invalid value"),
        ("top = 5".encode("utf-16"), {}, "is not UTF-8"),
        ("[types]\nbuy = 3\nrepeats = true", {}, "move it above all tables"),
        ("kafka = 5", {}, "kafka: Input should be a valid dictionary"),
        ("[kafka]\nenable.auto.commit = true", {}, "sets enable.auto.commit itself"),
        ("[topics]\nmetrics = 'streamrec.interactions'", {}, "a name of its own"),
        ("model = ['igsi', 'igsi']", {}, "given twice"),
    ],
)
def test_mistakes_are_named(load, text, variables, message):
    with pytest.raises(InputError, match=re.escape(message)):
        load(text, **variables)


def test_a_scenario_is_resolved_once_for_each_config():
    config = Settings(top=7).engine_config()
    assert config.scenario("new") is config.scenario("new")
    assert (config.scenario("new").n, replace(config, top=3).scenario("new").n) == (7, 3)


def test_the_manual_has_every_setting():
    manual = (CHECKOUT / "docs/reference/configuration.md").read_text()
    names = [name for table in (Settings, *TABLES.values()) for name in table.model_fields]
    assert [name for name in names if f"`{name}`" not in manual and f"[{name}" not in manual] == []
