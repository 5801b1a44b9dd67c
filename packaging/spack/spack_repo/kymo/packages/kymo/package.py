from pathlib import Path

from spack.package import EnvironmentModifications, depends_on, license, requires, variant, version, which
from spack_repo.builtin.build_systems.cmake import CMakePackage


class Kymo(CMakePackage):
    """A profiler and tracer for parallel programs, which need not be rebuilt."""

    # The checkout that holds this file.
    git = Path(__file__).resolve().parents[6].as_uri()

    license("MIT")

    version("main", branch="main")

    variant("otf2", default=True, description="Export OTF2, for Vampir and Scalasca")

    requires("platform=linux target=x86_64:", msg="kymo has been ported only to Linux on x86-64")

    depends_on("c", type="build")
    depends_on("cmake@3.16:", type="build")
    depends_on("esbuild", type="build")
    depends_on("pkgconfig", type="build")

    depends_on("elfutils")
    depends_on("expat")
    depends_on("jansson")
    depends_on("libdeflate@1.15:")
    depends_on("libiberty+pic")
    depends_on("libmicrohttpd")
    depends_on("libpfm4")
    depends_on("ncurses@6:")
    depends_on("otf2@3:", when="+otf2")
    depends_on("sqlite")
    depends_on("xz")
    depends_on("zstd")
    depends_on("zycore-c")
    depends_on("zydis@4")

    sanity_check_is_file = ["bin/kymo", "lib/kymo/libkymo.so"]

    def setup_run_environment(self, env: EnvironmentModifications) -> None:
        env.append_path("PYTHONPATH", self.prefix.lib.kymo.python)

    def test_run(self) -> None:
        """record a program"""
        which(self.prefix.bin.kymo, required=True)("run", "--", "true")
