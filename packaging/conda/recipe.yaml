# rattler-build build --recipe packaging/conda --channel conda-forge --output-dir FOLDER
package:
  name: kymo
  version: "0.1.0"

source:
  path: ../..

build:
  number: 0
  skip: not (linux and x86_64)
  python:
    version_independent: true
  dynamic_linking:
    # Relocation would put the environment's lib folder into the search path of the libraries that enter programs.
    binary_relocation: false

requirements:
  build:
    - ${{ compiler("c") }}
    - ${{ compiler("cxx") }}
    - ${{ stdlib("c") }}
    - cmake
    - esbuild
    - make
    - pkg-config
  host:
    - python
    - pip
    - elfutils
    - expat
    - jansson
    - libdeflate
    - libiconv
    - liblzma-devel
    - libmicrohttpd
    - libsqlite
    - ncurses
    - zlib
    - zstd
  run:
    - python >=3.8
  ignore_run_exports:
    from_package:
      - python
      - ${{ compiler("cxx") }}

tests:
  - script:
      - kymo run -- python -c "import kymo; assert kymo.present()"
      - omnitrace-run -- true

about:
  summary: A profiler and tracer for parallel programs
  license: MIT AND LGPL-2.1-or-later AND BSD-3-Clause
  license_file: LICENSE
