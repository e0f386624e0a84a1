"""Several files, standard input, what is no dataset at all, and the flags that lead here."""

import gzip
import subprocess
import sys
from dataclasses import fields

import click
import pytest
from click.testing import CliRunner
from structlog.testing import capture_logs

from streamrec.cli.dataset_flags import catalog_option, dataset_options
from streamrec.cli.flags import with_settings
from streamrec.datasets import Columns, read_events
from streamrec.errors import InputError
from tests.conftest import CHECKOUT


def test_files_of_different_forms_merge_and_ties_keep_their_order(tmp_path):
    files = {
        "b.csv": "user,item,time\nu,third,2\nu,first,1\n",
        "quiet hour [1].csv": "user,item,time",
        "a.jsonl": '{"user": "u", "item": "second", "timestamp": 1, "type": "buy"}',
    }
    for name, text in files.items():
        (tmp_path / name).write_text(text)
    events = read_events([tmp_path / name for name in files]).events
    assert events.rows() == [
        ("u", "first", 1000, None),
        ("u", "second", 1000, "buy"),
        ("u", "third", 2000, None),
    ]


def test_the_limit_takes_the_earliest(read):
    dataset = read("user,item,time\nu,c,3\nu,a,1\nu,b,2\n", limit=2)
    assert dataset.events["item"].to_list() == ["a", "b"]
    assert dataset.description.startswith("the first 2 of 3 events")


@pytest.mark.parametrize(
    ("content", "complaint"),
    [
        ("", "sample is empty"),
        ("user,item,time\n", "There are no rows in sample"),
        ("hello\n", "line 1: 'hello' has no columns"),
        ("user,item,time\na,café,1\n".encode("latin-1"), "line 2: byte 0xe9 is not UTF-8"),
        (gzip.compress(b"user,item,time\n", mtime=0)[:-6], "damaged gzip"),
        (b"PK\x03\x04", "damaged zip"),
    ],
)
def test_what_is_no_dataset_is_explained(refusal, content, complaint):
    assert complaint in refusal(content)


def test_a_wrong_path_is_explained(tmp_path):
    with pytest.raises(InputError, match="No such file"):
        read_events([tmp_path / "absent.csv"])
    with pytest.raises(InputError, match="is a folder with no data files"):
        read_events([tmp_path])


@click.command()
@with_settings("top")
@catalog_option
@dataset_options
def show(settings, read_catalog, read_dataset):
    click.echo((settings.top, read_dataset().events.rows()))


def test_a_command_reads_standard_input_as_its_flags_say():
    flags = "- --user 2 --item 1 --rating 3 --min-rating 4 --time 4 --date-order dmy --limit 1"
    text = b"x,a,5,03/01/1970\ny,b,5,02/01/1970\nz,c,1,01/01/1970\n"
    with capture_logs() as logs:
        result = CliRunner().invoke(show, f"{flags} --top 3", input=gzip.compress(text))
    assert result.stdout == "(3, [('b', 'y', 86400000)])\n"
    assert logs[0]["event"].startswith("Read the first 1 of 2 events from standard input")


def test_every_field_has_its_flag_with_the_same_default():
    given = show.make_context("show", ["file"]).params
    assert Columns(**{field.name: given[field.name] for field in fields(Columns)}) == Columns()


def test_the_date_flags_are_for_the_catalog_too(tmp_path):
    @click.command()
    @with_settings()
    @catalog_option
    @dataset_options
    def published(settings, read_catalog, read_dataset):
        click.echo(read_catalog()["x"].published)

    (tmp_path / "items").write_text("ref,published\nx,02/01/2024\n")
    flags = [
        "-",
        "--catalog",
        str(tmp_path / "items"),
        "--field",
        "item=ref",
        "--date-order",
        "dmy",
    ]
    assert CliRunner().invoke(published, flags).stdout.endswith("1704153600000\n")


def test_declaring_the_flags_does_not_load_polars():
    code = "import sys, streamrec.cli.dataset_flags; sys.exit('polars' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], cwd=CHECKOUT).returncode == 0
