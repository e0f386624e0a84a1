"""The `[web]` table."""

from streamrec.config.loader import load_settings


def test_a_token_from_a_file_loses_its_line_break(monkeypatch):
    monkeypatch.setenv("STREAMREC_WEB_TOKEN", "long-enough\n")
    assert load_settings(None, {}).web.token.get_secret_value() == "long-enough"
