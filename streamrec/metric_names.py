"""The names in a metrics message, which the service writes and the HTTP process reads."""

MEASURES = ("served", "fresh")
COUNTS = ("events", "requests", "impressions", "erasures", "skipped", "dead_letters")
# Producers can invent any number of event types, so those beyond the limit share one count.
MAX_TYPES, OTHER_TYPES = 50, "(other)"
