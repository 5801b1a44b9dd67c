import pytest
from harness import execute, need


@pytest.fixture
def kernels(build):
    need("/usr/include/trilinos/Kokkos_Core.hpp")
    return build("kernels.cpp", "-I/usr/include/trilinos", "-ltrilinos_kokkoscore")


def test_kernels_regions_copies_and_memory(kymo, kernels):
    run = kymo.record(kernels)
    assert run.result.stdout == execute([kernels]).stdout
    calls = run.functions().calls()
    copy = "Host=b <- Host=a [deep_copy]"
    expected = {"fill [for]": 3, "add [reduce]": 1, "prefix [scan]": 1, "solve": 1, "phase": 1, copy: 1, "done": 1}
    assert {name: calls.get(name) for name in expected} == expected
    assert calls["wait [fence]"] == 1
    assert run.paths()[("solve", "phase", "fill [for]")]["calls"] == 3
    amounts = run.view("metrics")
    assert amounts.named(copy)["total"] == 8000
    assert amounts.named("a [Host][allocate]")["total"] == amounts.named("a [Host][deallocate]")["total"] >= 8000
    assert run.view("counters").named("kokkos.Host.bytes")["max"] >= 16000
    (slices,) = run.sql("select count(*) from slice where name = 'fill [for]' and category = 'kokkos'")
    assert slices == [(3,)]


def test_the_users_tool_gets_every_call(kymo, build, kernels):
    env = {"KOKKOS_PROFILE_LIBRARY": str(build("other_tool.c", "-shared", "-fPIC", name="tool.so"))}
    run = kymo.record(kernels, "chained", env=env)
    assert "tool saw fill\ntool ended 42" in run.result.stdout
    assert run.result.stdout == execute([kernels, "chained"], env=env).stdout
    assert run.functions().calls()["fill [for]"] == 3


def test_a_tool_on_the_command_line_is_left_alone(kymo, build, kernels):
    tool = build("other_tool.c", "-shared", "-fPIC", name="tool.so")
    assert "tool saw fill" in kymo.record(kernels, f"--kokkos-tools-library={tool}").result.stdout


def test_a_tool_that_the_program_chooses_is_left_alone(kymo, build):
    need("/usr/include/trilinos/Kokkos_Core.hpp")
    program = build("own_kokkos_tool.cpp", "-I/usr/include/trilinos", "-ltrilinos_kokkoscore")
    for arguments in ([], [build("other_tool.c", "-shared", "-fPIC", name="tool.so")]):
        run = kymo.record(program, *arguments)
        assert "tool saw fill" in run.result.stdout
        assert "Kokkos was not recorded" in run.health()["notes"]
    assert kymo.record(program, "").functions().calls()["fill [for]"] == 1
