"""What a start makes of the state directory."""

from contextlib import nullcontext

import pytest

from streamrec import Recommender
from streamrec.config.settings import Settings
from streamrec.errors import InputError
from streamrec.service.backups import ShardBackups
from streamrec.service.processing.state import ServiceState
from streamrec.service.restore import Restorer
from streamrec.service.source.offsets import OffsetTable
from streamrec.storage.blocks import copies
from streamrec.storage.directory import StateDirectory


def test_a_model_trained_on_urls_is_refused_without_them(tmp_path):
    def checkpoint(**settings):
        parsed = Settings.parse(settings, "")
        return Restorer(parsed, StateDirectory(tmp_path), (), None, None, None).checkpoint

    Recommender("markov", urls=True).learn([("ann", "https://example.com/a")]).save(tmp_path)
    assert checkpoint(urls=True).header.events == 1
    with pytest.raises(InputError, match="trained with --urls"):
        checkpoint()


@pytest.mark.parametrize(
    ("runs", "until_caught_up", "outcome"),
    [
        ([[]], True, "empty"),
        ([["other"]], True, "empty"),
        ([[]], False, "restored"),
        ([["bot"], ["bot", "other"]], True, "restored"),
        ([[], ["bot"]], False, "restored"),
        ([[], ["bot"]], True, "refused"),
    ],
)
def test_a_relearn_does_not_start_from_a_backup_with_the_excluded_events(
    tmp_path, runs, until_caught_up, outcome
):
    saved = {}
    for users in runs:
        topics = ["t"] if saved else []
        state = ServiceState(Settings(exclude_users=users), OffsetTable(), saved, topics)
        saved = copies(state.view())
    Recommender("markov").learn([("ann", "a")]).save(tmp_path / "old")
    old, new = StateDirectory(tmp_path / "old"), StateDirectory(tmp_path / "new")
    settings = Settings(exclude_users=["bot"], backup=str(tmp_path / "backups"))
    with old.save(old.newest()[1].with_service([], saved)).open("rb") as file:
        ShardBackups(settings.backup, settings).own.upload(file, 1, "old")

    new.path.mkdir()
    restorer = Restorer(settings, new, (), None, None, None, until_caught_up)
    with (
        pytest.raises(InputError, match="begun to learn") if outcome == "refused" else nullcontext()
    ):
        assert bool(restorer.checkpoint) == (outcome == "restored")
    assert bool(new.checkpoints()) == (outcome == "restored")
