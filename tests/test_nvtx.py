"""NVTX, with its real headers; and how it and Kokkos are recognized inside a program."""

import pytest
from gpu import assert_markers
from harness import PROGRAMS, execute, need


def test_ranges_and_marks(kymo, build, cuda):
    run = kymo.record(build("markers.c", f"-I{cuda}/include"))
    assert_markers(run)
    assert run.paths()["registered", "wide \u00e9\u20ac"]["calls"] == 1


def test_each_domain_has_its_own_stack(kymo, build, cuda):
    paths = kymo.record(build("nvtx_domains.c", f"-I{cuda}/include")).paths()
    assert {path for path in paths if path[-1] in ("first", "second", "third", "fourth")} == {
        ("in a", "plain", "in b", "first"),
        ("plain", "in b", "second"),
        ("in b", "third"),
        ("fourth",),
    }


@pytest.mark.parametrize(
    ("compiler", "flags"),
    [
        ("gcc", "-O0 -no-pie -fno-pie"),
        ("gcc", "-fuse-ld=lld -Wl,-O2 -s"),
        ("gcc", "-fuse-ld=mold -flto -s"),
        pytest.param("gcc", "-fuse-ld=gold -mcmodel=large", marks=pytest.mark.slow),
        pytest.param("clang", "-fuse-ld=lld -flto -O3", marks=pytest.mark.slow),
    ],
)
def test_linked_runtimes_get_their_tool_and_the_program_sees_none(kymo, build, cuda, compiler, flags):
    need("ld.lld", "ld.mold", "ld.gold")
    program = build("linked_tools.c", f"-I{cuda}/include", *flags.split(), compiler=compiler)
    run = kymo.record(program)
    assert run.result.stdout == execute([program]).stdout == "0 tools\n-2\n-2\n"
    calls = run.functions().calls()
    assert (calls.get("from NVTX"), calls.get("from Kokkos")) == (1, 1)


def test_a_function_that_was_split_by_a_profile_is_recognized(kymo, build, cuda):
    """No tool was there in training, so the code that loads one lies far from the call of getenv."""
    command = ["gcc", "-O2", f"-I{cuda}/include", "-o", "split", PROGRAMS / "linked_tools.c"]
    for step in ([*command, "-fprofile-generate"], ["./split"], [*command, "-fprofile-use"]):
        assert execute(step, cwd=kymo.folder).returncode == 0
    assert kymo.record("./split").functions().calls().get("from NVTX") == 1


def test_probes_do_not_hide_a_runtime(kymo, build, cuda):
    run = kymo.trace(build("linked_tools.c", f"-I{cuda}/include"), flags=["--loops"])
    assert {"from NVTX", "from Kokkos", "parse_kokkos_variables"} <= run.functions().calls().keys()
