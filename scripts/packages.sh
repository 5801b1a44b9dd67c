# shellcheck shell=bash
# The Debian and Ubuntu packages that kymo needs, and how the scripts get them.

BUILD_PACKAGES=(gcc libc6-dev make cmake pkg-config libdw-dev libelf-dev libiberty-dev libzstd-dev liblzma-dev libzydis-dev libdeflate-dev libpfm4-dev
    libsqlite3-dev libmicrohttpd-dev libncurses-dev libjansson-dev libexpat1-dev libopen-trace-format2-dev esbuild)
CROSS_PACKAGES=(gcc-aarch64-linux-gnu libc6-dev-arm64-cross)
TEST_PACKAGES=("${CROSS_PACKAGES[@]}" g++ gfortran clang libclang-rt-dev musl-tools binutils elfutils dwz lld llvm mold libcmocka-dev python3 python3-pytest
    python3-pytest-xdist gdb valgrind otf2-tools lcov sqlite3 lua5.4 libdebuginfod1 nodejs openmpi-bin libopenmpi-dev mpich
    libmpich-dev libucx-dev python3-mpi4py python3-dev python3-gevent python3-coverage python3-torch libomp-dev libtrilinos-kokkos-dev libnuma-dev fio strace liburing-dev coz-profiler python3-venv python3-pip pocl-opencl-icd ocl-icd-opencl-dev chromium iproute2 golang-go rustc dpkg-dev file tcl procps tmux default-jdk-headless)
SLOW_TEST_PACKAGES=(git bubblewrap rpm xz-utils qemu-user clpeak libamdhip64-dev libdnnl-dev lammps lammps-examples "libpython$(/usr/bin/python3 -c 'import sys; print("%d.%d" % sys.version_info[:2])' 2>/dev/null || echo 3)-testsuite")
BENCH_PACKAGES=(pocl-opencl-icd ocl-icd-opencl-dev python3 python3-torch strace coz-profiler sqlite3 uftrace linux-perf libclang-cpp-dev openmpi-bin libopenmpi-dev lammps lammps-examples)
LINT_PACKAGES=(clang-format clang-tidy mypy node-typescript shellcheck git libamdhip64-dev libdnnl-dev)
export BUILD_PACKAGES CROSS_PACKAGES TEST_PACKAGES SLOW_TEST_PACKAGES BENCH_PACKAGES LINT_PACKAGES

missing_packages() {
    local package
    for package in "$@"; do
        [[ $(dpkg-query -W -f '${db:Status-Status}' "$package" 2>/dev/null) == installed* ]] || echo "$package"
    done
}

# Clusters have sudo too, and it would ask their users for a password only to refuse them.
can_install_packages() {
    command -v apt-get >/dev/null && command -v dpkg-query >/dev/null || return
    ((EUID == 0)) || { command -v sudo >/dev/null && { [[ " $(id -Gn) " =~ \ (sudo|admin|wheel)\  ]] || sudo -n -l apt-get &>/dev/null; }; }
}

install_packages() {
    local missing as_root=()
    mapfile -t missing < <(missing_packages "$@")
    ((${#missing[@]})) || return 0
    if ! can_install_packages; then
        echo "Nothing can be installed here without root and apt. A step that fails may need one of: ${missing[*]}" >&2
        return
    fi
    ((EUID == 0)) || as_root=(sudo)
    echo "Installing ${missing[*]}" >&2
    "${as_root[@]}" apt-get update -qq
    "${as_root[@]}" env DEBIAN_FRONTEND=noninteractive apt-get install -qq -y --no-install-recommends "${missing[@]}" >/dev/null
}
