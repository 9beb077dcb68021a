from pathlib import Path

import pytest

from aisuite_nb.core import jsonl

FORMAT = jsonl.Format("notes", 1, "a file of notes", "Mend it.", RuntimeError)
RECORDS = [{"n": 1}, {"n": "café \u2028 \ud800"}, {"n": 3}]


def opened():
    records = []
    log = jsonl.Log(Path("notes").resolve(), FORMAT, records.append, records.clear)
    log.refresh()
    return log, records


def test_a_kill_at_any_byte_loses_only_the_line_that_it_cut():
    opened()[0].append(RECORDS)
    whole = Path("notes").read_bytes()
    for size in range(whole.index(b"\n"), len(whole)):
        Path("notes").write_bytes(whole[:size])
        kept = RECORDS[: whole[: size + 1].count(b"\n") - 1]
        (reader, seen), (writer, written) = opened(), opened()
        assert seen == kept
        writer.append([{"n": 4}])
        reader.refresh()
        assert seen == written == opened()[1] == [*kept, {"n": 4}]


def test_damage_is_named_by_its_line_each_time_and_nothing_is_added():
    log, _ = opened()
    log.append(RECORDS)
    Path("notes").write_bytes(damaged := Path("notes").read_bytes() + b"<<<<<<< HEAD\n")
    for attempt in (log.refresh, lambda: log.append(RECORDS)):
        with pytest.raises(RuntimeError, match=r"Line 5 .* damaged.* Mend it"):
            attempt()
    assert Path("notes").read_bytes() == damaged
