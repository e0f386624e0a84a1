"""The sentences under a comparison's tables: what was measured, who won, and what to beware of."""

from typing import Any

Summary = dict[str, Any]

# Tied events get columns of their own once they are this share of the scored ones. Fewer cannot
# move a hit rate by more than this.
_MIN_TIED_SHARE = 0.005
# --repeats is suggested once this share of the interactions are repeats.
_MIN_REPEAT_SHARE = 0.15


def caption(summary: Summary) -> list[str]:
    """What was scored, in sentences."""
    first, options = summary["results"][0], summary["options"]
    is_held_out = options["protocol"] == "leave-one-out"
    if not first["evaluated"]:
        when = (
            "as their last event"
            if is_held_out
            else f"after the first {options['start'] * 100:g}% of the data"
        )
        return [
            f"None of the {summary['events']:,} events could be scored. That takes a known user "
            f"meeting an item new to them, {when}."
        ]
    sentences = [
        f"{first['evaluated']:,} of {summary['events']:,} events evaluated, with lists of "
        f"{options['top']}, at {first['events_per_second']:,.0f} events/s."
    ]
    if is_held_out:
        sentences.append("Each is a user's last, ranked after all others were learned.")
    if options["served"]:
        sentences.append(f"Precision and recall look {options['horizon']:g} minutes ahead.")
    return sentences


def notes(summary: Summary) -> list[str]:
    """The conclusion, and what a reader must know so as not to be misled by the figures."""
    sentences = [_ties_note(summary), _winner_note(summary), _repeats_note(summary)]
    return [*filter(None, sentences), *(f"Warning: {one}" for one in summary["warnings"])]


def has_ties(summary: Summary) -> bool:
    return _tied_share(summary) >= _MIN_TIED_SHARE


def _winner_note(summary: Summary) -> str:
    if not (winner := summary["winner"]):
        return ""
    rates = {one["model"]: f"{one['hit_rate']:.4f}" for one in summary["results"]}
    best, second = winner["model"], winner["runner_up"]
    if winner["significant"]:
        return (
            f"{best} wins, with a hit rate of {rates[best]} against {rates[second]} for {second}. "
            "The lead is significant at the 1% level."
        )
    return (
        f"No model clearly wins: {best} has a hit rate of {rates[best]} and {second} of "
        f"{rates[second]}, which may be chance (p = {winner['p_value']:.2f})."
    )


def _repeats_note(summary: Summary) -> str:
    if summary["options"]["repeats"] or summary["repeat_share"] < _MIN_REPEAT_SHARE:
        return ""
    return (
        f"{summary['repeat_share']:.0%} of known users' interactions are with an item that they "
        "have had before, and were not scored. If lists may show such items, --repeats suits this "
        "data."
    )


def _tied_share(summary: Summary) -> float:
    first = summary["results"][0]
    return float(first["segments"]["tied"]["evaluated"] / max(first["evaluated"], 1))


def _ties_note(summary: Summary) -> str:
    """How the order of tied events bears on the figures. Empty if there are hardly any."""
    if not has_ties(summary):
        return ""
    share = _tied_share(summary)
    fact = (
        f"{share:.1%} of the evaluated events are tied: they have their user's previous timestamp."
    )
    if summary["options"]["ties"] == "shuffle":
        return f"{fact} Ties were shuffled."
    return (
        f"{fact} Ties were kept in the order of the file. Unless they really happened in that "
        "order, these figures may be far too high: use --ties shuffle."
    )
