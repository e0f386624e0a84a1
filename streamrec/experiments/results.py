"""An experiment's result, from the sums in a metrics message."""

from typing import Any

from streamrec.experiments.statistics import ALPHA, Sample, difference, has_sample_ratio_mismatch
from streamrec.shards import Shard, is_complete

Json = dict[str, Any]
_MEASURES = {"conversion": "conversion", "value": "value per user"}


def latest_run(messages: list[Json], key: str) -> list[Json]:
    """An experiment's reports, from metrics messages. Both have the oldest first.

    A shard that returns to an experiment counts from zero, so its earlier reports are left out.
    """
    reports, seen, complete = [], set[Shard](), set[Shard]()
    for message in reversed(messages):
        shard, report = _shard_of(message), message.get("experiment")
        if report and report["key"] == key:
            if shard not in complete:
                seen.add(shard)
                reports.append(report)
        elif "mcnemar" not in message:  # A challenger's message never has a report.
            complete.update(filter(shard.overlaps, seen))
    return reports[::-1]


def combined(reports: list[Json]) -> Json:
    """Add up each shard's latest report of one experiment. `reports` has the oldest first.

    A report is replaced by any later one that covers the same users, as after a shard is split.
    """
    latest: dict[Shard, Json] = {}
    for report in reports:
        shard = _shard_of(report)
        if shard not in latest or report["changes"] >= latest[shard]["changes"]:
            latest = {one: its for one, its in latest.items() if not one.overlaps(shard)}
            latest[shard] = report
    parts = [*latest.values()]
    arms = _added([arm for part in parts for arm in part["arms"]], "arm", "share")
    lists = _added([one for part in parts for one in part["lists"]], "scenario", "arm")
    return parts[-1] | {"arms": arms, "lists": lists, "is_complete": is_complete(latest)}


def result_of(report: Json) -> Json:
    """Each arm's means and its lift over the control, the winner if there is one, and a verdict."""
    control, *others = sums = report["arms"]
    alpha = ALPHA / len(others)
    arms = [_means(control)] + [
        _means(arm) | {f"{one}_lift": _lift(arm, control, one, alpha) for one in _MEASURES}
        for arm in others
    ]
    users, shares = ([arm[name] for arm in sums] for name in ("users", "share"))
    split_is_off = has_sample_ratio_mismatch(users, shares)
    winner = None if split_is_off else _winner(arms, report["decide_by"])
    result = {name: report[name] for name in ("name", "goal", "decide_by")}
    result |= {"arms": arms, "winner": winner, "split_is_off": split_is_off}
    lists = sorted(report["lists"], key=lambda one: one["scenario"])
    caveat = "" if report.get("is_complete", True) else " Some shards have not reported."
    return result | {"verdict": _verdict(result) + caveat, "lists": lists}


def describe_lift(lift: Json | None) -> str:
    """A lift with its interval, relative to the control if that has any.

    >>> describe_lift({"difference": 0.01, "low": 0.002, "high": 0.018, "control": 0.1})
    '+10.0% (+2.0% to +18.0%)'
    """
    if lift is None:
        return "too few conversions"
    base, numbers = abs(lift["control"]), [lift[name] for name in ("difference", "low", "high")]
    texts = [f"{one / base:+.1%}" if base else f"{one:+.3g}" for one in numbers]
    return "{} ({} to {})".format(*texts)


def _shard_of(message: Json) -> Shard:
    return Shard.parse(message.get("shard", "0/1"))


def _added(rows: list[Json], *keys: str) -> list[Json]:
    """Group rows by `keys`, and sum their other values."""
    sums: dict[tuple[Any, ...], Json] = {}
    for row in rows:
        total = sums.setdefault(tuple(map(row.get, keys)), dict.fromkeys(row, 0))
        total |= {name: one if name in keys else total[name] + one for name, one in row.items()}
    return [*sums.values()]


def _means(arm: Json) -> Json:
    means = {measure: _sample(arm, measure).mean for measure in _MEASURES}
    return {name: arm[name] for name in ("arm", "share", "users", "conversions")} | means


def _sample(arm: Json, measure: str) -> Sample:
    users, conversions = arm["users"], arm["conversions"]
    if measure == "conversion":
        return Sample(users, conversions, conversions, conversions)
    return Sample(users, conversions, arm["value"], arm["value_squares"])


def _lift(arm: Json, control: Json, measure: str, alpha: float) -> Json | None:
    ours, theirs = _sample(arm, measure), _sample(control, measure)
    if (interval := difference(ours, theirs, alpha)) is None:
        return None
    low, high = interval
    return {"difference": ours.mean - theirs.mean, "low": low, "high": high, "control": theirs.mean}


def _winner(arms: list[Json], measure: str) -> str | None:
    """The best of the arms that surely beat the control, or the control if it beats them all."""
    lifts = {arm["arm"]: arm[f"{measure}_lift"] for arm in arms[1:]}
    better = {name: lift["difference"] for name, lift in lifts.items() if lift and lift["low"] > 0}
    if better:
        return str(max(better, key=better.__getitem__))
    return arms[0]["arm"] if all(lift and lift["high"] < 0 for lift in lifts.values()) else None


def _verdict(result: Json) -> str:
    (control, *others), winner, measure = result["arms"], result["winner"], result["decide_by"]
    users = sum(arm["users"] for arm in result["arms"])
    if result["split_is_off"]:
        counts = ", ".join(f"{arm['arm']} {arm['users']:,}" for arm in result["arms"])
        return (
            f"The split is off ({counts}), so no result can be trusted: look for events that "
            "only some arms send, or lose."
        )
    best = max(others, key=lambda arm: (arm["arm"] == winner, arm[measure]))
    lift, name = best[f"{measure}_lift"], _MEASURES[measure]
    if users and measure == "conversion" and all(arm[measure] == 1 for arm in result["arms"]):
        return f'Every user has reached {result["goal"]}, so set decide_by = "value".'
    if lift is None:
        conversions = sum(arm["conversions"] for arm in result["arms"])
        return f"It is too early: {conversions:,} of {users:,} users have reached {result['goal']}."
    if measure == "value" and not any(arm[measure] for arm in result["arms"]):
        return f'No {result["goal"]} has had a value, so send one or set decide_by = "conversion".'
    compared = f"{name} in {best['arm']} is {describe_lift(lift)} against {control['arm']}"
    opening = f"{winner} is ahead" if winner else "It is too early to name a winner"
    return f"{opening}: {compared}, over {users:,} users."
