"""The routes. `app` puts them together, and each reads the `Backend`."""
