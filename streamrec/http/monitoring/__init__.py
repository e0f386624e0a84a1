"""The figures behind the dashboard and Prometheus. `health` judges the service's state."""
