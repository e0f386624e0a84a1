"""The format of the log, in every process."""

import sys

import structlog


def configure_logging(level: str = "info") -> None:
    """Log to standard error: as text on a terminal, and as JSON lines anywhere else."""
    on_terminal = sys.stderr.isatty()
    structlog.configure(
        processors=[
            structlog.processors.add_log_level,
            structlog.processors.TimeStamper("%H:%M:%S" if on_terminal else "iso", not on_terminal),
            structlog.dev.ConsoleRenderer(pad_event_to=0, sort_keys=False)
            if on_terminal
            else structlog.processors.JSONRenderer(),
        ],
        wrapper_class=structlog.make_filtering_bound_logger(level),
        # Looked up at each call, so that a progress bar can keep the lines above itself.
        logger_factory=lambda *_: structlog.WriteLogger(sys.stderr),
    )
