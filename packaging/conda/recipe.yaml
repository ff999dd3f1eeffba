# rattler-build build --recipe packaging/conda --output-dir build-conda
package:
  name: snug
  version: 0.2.0

source:
  path: ../..

build:
  number: 0
  skip: not linux
  script:
    - cmake -S . -B build-package -G Ninja $CMAKE_ARGS -DCMAKE_BUILD_TYPE=Release
    - cmake --build build-package --parallel $CPU_COUNT
    - cmake --install build-package --prefix $PREFIX

requirements:
  build:
    - ${{ compiler('c') }}
    - ${{ stdlib('c') }}
    - cmake
    - ninja
    - pkg-config
  host:
    - yaml
    - pcre2
    - xxhash
    - zlib
    - bzip2
    - liblzma-devel
    - zstd

tests:
  - script:
      - 'test "$(snug run --mem 100M -- echo ::: hello)" = hello'
      - test -f $PREFIX/share/man/man1/snug.1

about:
  summary: Run one command over many inputs, and give each task what it needs
  license: MIT
  license_file: LICENSE
