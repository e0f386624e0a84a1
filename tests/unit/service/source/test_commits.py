"""Which account of a partition's progress is believed."""

from streamrec.kafka.admin import Topic
from streamrec.kafka.group.offsets import OffsetAndMetadata
from streamrec.kafka.settings import TopicPartition
from streamrec.service.source.commits import (
    MAX_METADATA_BYTES,
    CommitCopies,
    Progress,
    after_reset,
    bounded,
    furthest,
    read_note,
    write_note,
)


def commit(offset, epoch=0, **content):
    return OffsetAndMetadata(offset, write_note("cluster", Topic("a", "id", 1), epoch, content))


def test_the_furthest_wins_and_a_later_epoch_is_further_than_any_offset():
    known = Progress(0, 50, {})
    assert furthest(known, None, commit(40, counts=1)) == known
    assert furthest(known, commit(60, counts=2), commit(40, counts=1)).note["counts"] == 2
    assert furthest(known, commit(50, counts=2), commit(50, counts=1)).note["counts"] == 2
    reset = after_reset(known, OffsetAndMetadata(10, ""))
    assert furthest(known, commit(12, reset.epoch)).offset == 12


def test_metadata_is_bounded_and_the_copy_is_whole():
    catalog = {f"{'x' * 22}/{partition}": 10**9 for partition in range(1000)}
    whole = commit(5, counts={"events": 3}, catalog=catalog)
    assert len(bounded(whole).metadata) <= MAX_METADATA_BYTES
    assert read_note(bounded(whole))["counts"] == {"events": 3}
    copies = CommitCopies()
    copies.apply(*CommitCopies.record({TopicPartition("a", 0): whole}))
    assert copies.latest() == {TopicPartition("a", 0): whole}


def test_the_latest_copy_counts_whoever_owned_the_partition():
    one, two, copies = TopicPartition("a", 0), TopicPartition("a", 1), CommitCopies()
    for commits in ({two: commit(1)}, {one: commit(2), two: commit(3)}, {two: commit(4)}):
        copies.apply(*CommitCopies.record(commits))
    assert copies.latest() == {one: commit(2), two: commit(4)}


def test_a_commit_for_fewer_partitions_leaves_the_others_copies():
    one, two, copies = TopicPartition("a", 0), TopicPartition("a", 1), CommitCopies()
    for commits in ({one: commit(2), two: commit(3)}, {one: commit(4)}):
        copies.apply(*CommitCopies.record(commits))
    assert copies.latest() == {one: commit(4), two: commit(3)}


def test_what_the_release_committed_after_an_undone_upgrade_counts():
    released = OffsetAndMetadata(90, '{"streamrec":"id"}')
    assert furthest(Progress(0, 0, {}), commit(40, epoch=7), released)[:2] == (7, 90)


def test_the_sums_of_many_models_do_not_overflow_the_metadata():
    row = [4999.0, 1234.0, 876.543219, 654.321987, 321.0, 123.0]
    whole = commit(5, counts={"events": 3}, sums={f"{n:08x}": [row, row] for n in range(50)})
    assert len(bounded(whole).metadata) <= MAX_METADATA_BYTES
    assert read_note(bounded(whole))["counts"] == {"events": 3}
