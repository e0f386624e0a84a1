from tests.support.workbench import command, events, file

__all__ = ["command", "events", "file"]
