"""Which differences between two instances' settings count."""

from streamrec.config.settings import Settings
from streamrec.service.delivery.settings_check import SettingsCheck


def name_with(**settings):
    return SettingsCheck(None, Settings.parse(settings, ""), waived=False).member_name("one")


def test_the_order_of_arms_counts():
    def with_arms(*names):
        arms = {name: {"share": 0.5, "model": name} for name in names}
        return name_with(experiment={"name": "spring", "goal": "purchase", "arms": arms})

    assert with_arms("popular", "blend") == with_arms("popular", "blend")
    assert with_arms("popular", "blend") != with_arms("blend", "popular")


def test_the_order_of_only_types_does_not():
    assert name_with(only_types=["a", "b"]) == name_with(only_types=["b", "a"])
    assert name_with(only_types=["a", "b"]) != name_with(only_types=["a"])
