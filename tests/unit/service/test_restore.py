"""What a start makes of the state directory."""

import pytest

from streamrec import Recommender
from streamrec.config.settings import Settings
from streamrec.errors import InputError
from streamrec.service.restore import Restorer
from streamrec.state.directory import StateDirectory


def test_a_model_trained_on_urls_is_refused_without_them(tmp_path):
    def checkpoint(**settings):
        parsed = Settings.parse(settings, "")
        return Restorer(parsed, StateDirectory(tmp_path), (), None, None, None).checkpoint

    Recommender("markov", urls=True).learn([("ann", "https://example.com/a")]).save(tmp_path)
    assert checkpoint(urls=True).header.events == 1
    with pytest.raises(InputError, match="trained with --urls"):
        checkpoint()
