#!/usr/bin/env bash
# Installs as pip does, into PREFIX/opt/kymo. What conda-forge lacks travels inside.
set -euo pipefail

# These would write conda's folders into the search path of the libraries that enter programs.
unset CFLAGS CXXFLAGS CPPFLAGS LDFLAGS LD_RUN_PATH
rm -f "$BUILD_PREFIX"/lib/gcc/*/*/specs

packaging/build-libraries sources built zycore zydis libiberty libpfm4 otf2
"$PYTHON" packaging/bundle.py bundle built
export CMAKE_ARGS="'-DCMAKE_PREFIX_PATH=$PWD/built;$PREFIX' -DKYMO_BUNDLE=$PWD/bundle -DKYMO_LIBRARY_PATH=\$ORIGIN/../../../lib"
# The build runs kymo, to write its manual page, before that is where it can find these libraries.
LD_LIBRARY_PATH=$PREFIX/lib "$PYTHON" -m pip install --verbose --no-deps --no-build-isolation .
