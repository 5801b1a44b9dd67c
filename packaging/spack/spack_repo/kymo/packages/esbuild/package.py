from spack.package import license, version
from spack_repo.builtin.build_systems.go import GoPackage


class Esbuild(GoPackage):
    """A bundler for JavaScript and CSS. kymo needs it to build its web report, and Spack has none."""

    homepage = "https://esbuild.github.io"
    url = "https://github.com/evanw/esbuild/archive/refs/tags/v0.25.5.tar.gz"

    license("MIT")

    version("0.25.5", sha256="c9e48734d65ca4f444618d843a1f7efc597fa18f2ad524cf9ad3ba5ab782b0e0")

    build_args = ["./cmd/esbuild"]
