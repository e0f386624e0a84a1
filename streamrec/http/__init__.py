"""HTTP: lists on demand, health, Prometheus metrics and the dashboard.

It runs in processes of its own, which read the engine's shared memory under the shared lock.
So a request never waits for Kafka, and the stream never waits for a request's parsing.

The service starts them through `process.HttpProcess`. Inside each, `server` runs the `routes`
behind the guards of `protocol`. They read the `backend`, which holds the handler of `lists`, the
figures of `monitoring`, and the way to other instances in `sharding`.
"""
