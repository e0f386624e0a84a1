"""The engine's part in sharding: exporting what its events teach, and applying others' updates."""
