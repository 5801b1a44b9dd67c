"""No password or token reaches a file or a message. tests/unit/secrets.c has the forms that they take."""

import json
import sys


def leaks(kymo, run):
    texts = {"summary": run.result.stderr, "processes": str(run.view("processes"))}
    for name in ("html", "sqlite", "timemory", "perfetto"):
        texts[name] = kymo("export", run.folder, "--format", name, "-o", "-").stdout
        assert texts[name]
    return [name for name, text in texts.items() if "swordfish" in text]


def test_commands_of_a_program_and_its_children(kymo):
    script = """env true --password 'two swordfish1' "$HF_TOKEN" --max-tokens 4096; (sleep 0.01; :); exit 0"""
    command = ["env", "WANDB_API_KEY=swordfish2", "sh", "-c", script, "--tokenizer=plain"]
    run = kymo.record(*command, env={"HF_TOKEN": "swordfish3"})
    assert leaks(kymo, run) == []
    assert "true --password (hidden) (hidden) --max-tokens 4096" in run.view("processes").names("command")


def test_python_arguments(kymo):
    # A sample may fall into the script, and the web report then shows its source. So that has no secret in it.
    (kymo.folder / "script.py").write_text(
        "def encode(text): pass\n"
        "def log_in(user, password, passcode, url, max_tokens, key): encode(password)\n"
        "log_in('bob', 'sword' 'fish1', 987654, 'pg://bob:sword' 'fish2@db', 4096, 'name')\n"
    )
    run = kymo.record(sys.executable, "script.py", flags=["--python", "--python-arguments"])
    query = "select a.name, value from arguments a join slices s on slice = id where s.name in ('log_in', 'encode')"
    rows = json.loads(kymo("query", run.folder, query, "--format", "json").stdout)
    assert {row["name"]: row["value"] for row in rows} == {
        "user": "bob",
        "password": "(hidden)",
        "passcode": "(hidden)",
        "url": "pg://bob:(hidden)@db",
        "max_tokens": 4096,
        "key": "name",
        "text": "(hidden)",
    }
    assert leaks(kymo, run) == []


def test_python_arguments_that_follow_a_secrets_name(kymo):
    (kymo.folder / "script.py").write_text(
        "import os, urllib.parse, urllib.request\n"
        "def send(a, b): pass\n"
        "os.environ['MY_PASSWORD'] = 'swordfish1'\n"
        "urllib.request.Request('http://localhost/').add_header('X-Api-Key', 'swordfish2')\n"
        "send('Authorization', 'Basic swordfish3')\n"
        "send('Accept', 'text/html5')\n"
        "urllib.parse.urlencode({'password': 'swordfish4!', 'page': 'page7'})\n"
        "urllib.parse.urlsplit('pg://bob:swordfish5@db/x').password\n"
    )
    flags = ["--python", "--python-arguments", "--overhead", "off"]
    run = kymo.record(sys.executable, "script.py", flags=flags)
    rows = json.loads(kymo("query", run.folder, "select distinct value from arguments", "--format", "json").stdout)
    values = {str(row["value"]) for row in rows}
    assert [value for value in values if "swordfish" in value] == []
    assert {"Authorization", "text/html5", "page7", "//bob:(hidden)@db/x", "SourceFileLoader"} <= values


def test_a_threads_name(kymo):
    run = kymo.record("perl", "-e", '$0 = "--pw sword" . "fish"; select undef, undef, undef, 0.3')
    assert leaks(kymo, run) == []
    assert "--pw (hidden)" in str(run.view("threads"))


def test_omnitrace_keeps_only_useful_variables(omni):
    kept = {"OMP_NUM_THREADS": "3", "SLURM_JOB_NAME": "a", "NCCL_DEBUG": "INFO"}
    secret = {"STORE": "swordfish1", "SLURM_JWT": "swordfish2", "SLURM_EXPORT_ENV": "ALL,HF_TOKEN=swordfish3"}
    omni("run", "--", "true", "--token", "swordfish4", env={**kept, **secret}, output_prefix="%argv%-")
    (path,) = omni.out.glob("*metadata.json")
    assert path.name == "true_--token_(hidden)-metadata.json"
    assert "swordfish" not in path.read_text()
    listed = json.loads(path.read_text())["omnitrace"]["metadata"]["environment"]
    assert kept.items() <= {entry["key"]: entry["value"] for entry in listed}.items()


def test_an_address_that_is_tried_as_a_path(kymo):
    run = kymo.record("cat", "pg://bob:swordfish1@db/x", status=1)
    run.result.stderr = run.result.stderr.split("\n", 1)[1]  # the first line is cat's
    assert leaks(kymo, run) == []
    assert f"{kymo.folder}/pg:/bob:(hidden)@db/x" in run.view("files", "--all").names("path")


def test_omnitrace_labels_with_arguments(omni):
    (omni.folder / "script.py").write_text("def log_in(user, password): pass\nlog_in('bob', 'swordfish 1')\n")
    omni("python", "--label", "args", "--", "script.py", profile="on")
    assert "log_in(user='bob', password='(hidden)')" in omni.calls()


def test_the_header_and_errors_know_where_a_word_ends(kymo):
    assert leaks(kymo, kymo.record("true", "--password=two swordfish1", "--token", "two swordfish2")) == []
    for command in ("TOKEN=swordfish3", "./absent --token swordfish4"):
        result = kymo("run", "--", command)
        assert result.returncode == 127
        assert "(hidden)" in result.stderr
        assert "swordfish" not in result.stderr
