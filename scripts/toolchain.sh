# shellcheck shell=bash
# A compiler and libraries for glibc 2.28, fetched without root. What is built with them runs on any later Linux.

TOOLS=(gcc_impl_linux-64=14 gxx_impl_linux-64=14 sysroot_linux-64=2.28 cmake make ninja pkg-config esbuild python=3.12)
# These are installed without their dependencies, most of which only their programs need. The SQLite is one without ICU.
CONDA_LIBRARIES=(elfutils=0.194 zstd=1.5.7 liblzma=5.8.3 liblzma-devel=5.8.3 libzlib=1.3.2 zlib=1.3.2 bzip2=1.0.8
    libdeflate=1.26 libsqlite=3.53.4=h0c1763c_0 jansson=2.15.0 libexpat=2.8.5 expat=2.8.5)
SOURCE_LIBRARIES=(zycore zydis libiberty libpfm4 libmicrohttpd ncurses otf2)
TOOLCHAIN_OPTIONS=()

find_conda() {
    local program
    for program in "${MAMBA_EXE:-}" micromamba mamba "${CONDA_EXE:-}" conda; do
        type -P "$program" && return
    done
    cat >&2 <<END
This takes a compiler and libraries from conda-forge, and needs micromamba, mamba or conda for that. None is on the PATH.
  - On a cluster, one is often a module: try "module avail conda miniforge mamba".
  - Otherwise get micromamba, a single file that needs no root: https://mamba.readthedocs.io, under Installation.
Then run this again. docs/install.md has the other ways to install kymo.
END
    return 1
}

# conda_environment FOLDER [OPTION]... PACKAGE...
conda_environment() {
    local conda
    [[ $(cat "$1/installed" 2>/dev/null) != "${*:2}" ]] || return 0
    conda=$(find_conda)
    echo "Fetching ${1##*/} from conda-forge into $1" >&2
    rm -rf "$1"
    "$conda" create --quiet --yes --prefix "$1" --override-channels --channel conda-forge "${@:2}" >&2
    echo "${*:2}" >"$1/installed"
}

# Fetches what is missing, puts the tools on PATH, and sets TOOLCHAIN_OPTIONS to what CMake needs to use them.
use_toolchain() {
    local home=${KYMO_TOOL_CACHE:-${XDG_CACHE_HOME:-$HOME/.cache}/kymo-tools}/toolchain lock
    mkdir -p "$home"
    home=$(realpath "$home")
    if [[ $home == *[[:space:]]* ]]; then
        echo "Compilers cannot work from $home. Set KYMO_TOOL_CACHE to a folder with no space in its path." >&2
        return 1
    fi
    local compilers=$home/tools/bin/x86_64-conda-linux-gnu
    # Loaded modules and active environments would bring in libraries for a newer glibc.
    unset CFLAGS CXXFLAGS CPPFLAGS LDFLAGS CPATH C_INCLUDE_PATH LIBRARY_PATH LD_RUN_PATH LD_LIBRARY_PATH \
        CMAKE_PREFIX_PATH PKG_CONFIG_PATH PYTHONPATH PYTHONHOME KYMO_TOOL_CACHE

    exec {lock}>"$home/lock"
    flock "$lock" 2>/dev/null || true # some shared file systems have no locks
    conda_environment "$home/tools" "${TOOLS[@]}"
    conda_environment "$home/libraries" --no-deps "${CONDA_LIBRARIES[@]}"
    # With this file, the compiler writes its own folder into the search path of all that it links.
    rm -f "$home"/tools/lib/gcc/*/*/specs
    export PATH=$home/tools/bin:$home/tools/x86_64-conda-linux-gnu/bin:$PATH
    CC=$compilers-gcc CXX=$compilers-g++ packaging/build-libraries "$home/sources" "$home/built" "${SOURCE_LIBRARIES[@]}"
    python3 packaging/bundle.py "$home/bundle" "$home/libraries" "$home/built"
    exec {lock}>&-

    export PKG_CONFIG_LIBDIR=$home/libraries/lib/pkgconfig:$home/built/lib/pkgconfig
    # shellcheck disable=SC2034
    TOOLCHAIN_OPTIONS=(-G Ninja -DCMAKE_{C,ASM}_COMPILER="$compilers-gcc" -DCMAKE_PREFIX_PATH="$home/libraries;$home/built"
        -DCMAKE_FIND_USE_CMAKE_SYSTEM_PATH=OFF -DKYMO_BUNDLE="$home/bundle")
}
