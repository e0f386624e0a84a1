"""From a site's own records to events: formats, field names and filters."""
