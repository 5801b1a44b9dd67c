def test_writes_count_for_the_path_that_the_file_has_then(kymo, build):
    run = kymo.record(build("renames.c"))
    rows = [row for row in run.view("files") if row["path"].startswith(f"{kymo.folder}/") and row["written_bytes"]]
    written = {row["path"].removeprefix(f"{kymo.folder}/"): row["written_bytes"] for row in rows}
    (unnamed,) = [name for name in written if name.startswith("#")]
    first = ["draft", "before/inner", "left", unnamed, "log"]
    second = ["final", "after/inner", "right", "linked", "log.1"]
    assert written == {"still": 11, **dict.fromkeys(first, 1), **dict.fromkeys(second, 10)}
