"""NCCL and RCCL, on stand-ins."""


def test_rccl(kymo, build, install):
    run = kymo.record(build("markers.c", "-DROCTX", install("hip.c", "librccl.so.1")))
    assert run.result.stdout == "4 5\n"
    assert {row["name"]: row["total"] for row in run.view("metrics")}.items() >= {
        ("ncclAllReduce", 400),
        ("ncclSend", 80),
    }
