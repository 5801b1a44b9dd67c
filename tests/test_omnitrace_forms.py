"""Ways of saying things that Omnitrace's own tests and manual use."""

import pytest
from harness import need


@pytest.fixture
def kernels(build):
    need("/usr/include/trilinos/Kokkos_Core.hpp")
    return build("kernels.cpp", "-I/usr/include/trilinos", "-ltrilinos_kokkoscore")


def fills(omni):
    return sum(calls for name, calls in omni.calls().items() if name.startswith("[kokkos] fill"))


@pytest.mark.parametrize("library", ["libomnitrace.so", "libomnitrace-dl.so"])
@pytest.mark.parametrize("way", ["variable", "flag", "under run"])
def test_kokkos_loads_the_library_as_its_tool(omni, kernels, library, way):
    options = {"profile": "on", "kokkosp_prefix": "[kokkos]"}
    if way == "flag":
        omni.run(kernels, f"--kokkos-tools-library={library}", **options)
    else:
        front = ["omnitrace-run", "--use-kokkosp", "--"] if way == "under run" else []
        omni.run(*front, kernels, "named", env={"KOKKOS_PROFILE_LIBRARY": library}, **options)
    assert fills(omni) == 3


def test_kokkos_is_off_unless_asked_for(omni, kernels):
    omni("run", "--", kernels, profile="on", kokkosp_prefix="[kokkos]")
    assert fills(omni) == 0


@pytest.mark.parametrize("components", ['"wall_clock peak_rss"', "'wall_clock','peak_rss'", "wall_clock:peak_rss"])
def test_lists_have_timemorys_separators(omni, components):
    result = omni("run", "-P", "--", "true", timemory_components=components, sampling_cpus='"0"')
    assert "not available" not in result.stderr
    assert {"wall_clock.txt", "peak_rss.txt"} <= {path.name for path in omni.out.iterdir()}


def test_options_without_their_optional_values(omni):
    (omni.folder / ".omnitrace.cfg").write_text("OMNITRACE_OUTPUT_PREFIX = configured-\n")
    omni("sample", "-PT", "-I", "-E", "-C", "-G", "-c", "--", "true")
    assert (omni.out / "metadata.json").exists()
