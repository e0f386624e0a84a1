"""`Rows`: a table's chosen columns while they are validated, and the reporting of bad ones."""

import re
from dataclasses import dataclass, field

import polars as pl

from streamrec.datasets.table import ROW_NUMBER, Table, quote
from streamrec.errors import InputError
from streamrec.wording import counted

GUEST = "guest"
"""The role of an id that stands in where a row has no user."""


@dataclass
class Rows:
    """Columns named by their roles, with ROW_NUMBER."""

    table: Table
    frame: pl.DataFrame
    skip_bad: bool | None  # None where the command has no --skip-bad-rows
    notes: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)

    def __contains__(self, role: str) -> bool:
        return role in self.frame.columns

    def set(self, **columns: pl.Expr | pl.Series) -> None:
        self.frame = self.frame.with_columns(**columns)

    def reject(self, bad: pl.Expr, column: str, problem: str, advice: str = "Mend the row") -> None:
        """Stop at the first bad row, or leave all out if asked to.

        In `problem`, `{value}` stands for that row's `column`, and `{quoted}` for it in quotes.
        """
        mask = self._mask(bad)
        if not (count := int(mask.sum())):
            return
        problem = self._describe_first(mask, column, problem)
        if not self.skip_bad:
            advice += (
                "" if self.skip_bad is None else ", or leave such rows out with --skip-bad-rows"
            )
            raise InputError(f"{problem}{_in_all(count)}. {advice}.")
        self.notes.append(f"skipped {counted(count, 'bad row')} ({problem})")
        self.frame = self.frame.filter(~mask)

    def warn(self, odd: pl.Expr, column: str, problem: str, outcome: str) -> None:
        """Add a warning about rows that are kept. `problem` is as for `reject`."""
        mask = self._mask(odd)
        if count := int(mask.sum()):
            problem = self._describe_first(mask, column, problem)
            self.warnings.append(f"{problem}{_in_all(count)}. {outcome}.")

    def leave_out(self, unwanted: pl.Expr, what: str) -> None:
        """Drop rows that are valid but no events. `what` ends the phrase "left out 3 rows"."""
        mask = self._mask(unwanted)
        if count := int(mask.sum()):
            self.notes.append(f"left out {counted(count, 'row')} {what}")
            self.frame = self.frame.filter(~mask)

    def _mask(self, condition: pl.Expr) -> pl.Series:
        return self.frame.select(condition.fill_null(False)).to_series()

    def _describe_first(self, mask: pl.Series, column: str, problem: str) -> str:
        number, value = self.frame.select(ROW_NUMBER, column).row(mask.arg_true()[0])
        # Not `str.format`, since a column's name in `problem` may have braces of its own.
        texts = {"{value}": str(value), "{quoted}": quote(value)}
        problem = re.sub("{value}|{quoted}", lambda found: texts[found[0]], problem)
        return f"{self.table.where(number)}: {problem}"


def _in_all(count: int) -> str:
    return f" ({counted(count, 'row')} like it in all)" if count > 1 else ""
