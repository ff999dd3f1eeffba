cmake_minimum_required(VERSION 3.16)
project(snug VERSION 0.2.0 LANGUAGES C
  DESCRIPTION "run one command over many inputs, and give each task what it needs")

option(SNUG_TESTS "Build the unit tests and the programs that tests run" OFF)
option(SNUG_SANITIZE "Build with AddressSanitizer and UBSan" OFF)
option(SNUG_FUZZ "Also build the fuzzers; needs clang and SNUG_SANITIZE" OFF)
option(SNUG_WERROR "Treat warnings as errors" OFF)
set(SNUG_STATIC_FROM "" CACHE PATH "Link the libraries statically, from this prefix")

if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE RelWithDebInfo CACHE STRING "" FORCE)
endif()
set(CMAKE_C_STANDARD 11)
set(CMAKE_C_EXTENSIONS ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
add_compile_definitions(_GNU_SOURCE _FILE_OFFSET_BITS=64)
add_compile_options(-Wall -Wextra -Wshadow -Wstrict-prototypes -Wmissing-prototypes)

find_package(Threads REQUIRED)
find_package(PkgConfig REQUIRED)
if(SNUG_STATIC_FROM)
  include_directories(SYSTEM "${SNUG_STATIC_FROM}/include")
  foreach(name yaml pcre2-8 xxhash z bz2 lzma zstd)
    list(APPEND libraries "${SNUG_STATIC_FROM}/lib/lib${name}.a")
  endforeach()
else()
  pkg_check_modules(DEPS REQUIRED IMPORTED_TARGET yaml-0.1 libpcre2-8 libxxhash zlib
    liblzma libzstd>=1.4)
  # bzip2 has no pkg-config file, so look beside the libraries that have one too.
  list(APPEND CMAKE_PREFIX_PATH "${DEPS_liblzma_PREFIX}")
  find_package(BZip2 REQUIRED)
  set(libraries PkgConfig::DEPS BZip2::BZip2)
  # Libraries outside the system's folders, such as conda's, must still be found once installed.
  set(CMAKE_INSTALL_RPATH_USE_LINK_PATH ON)
endif()

# Everything but main() is one library, which the unit tests link too.
file(GLOB_RECURSE library_sources CONFIGURE_DEPENDS src/*.c)
list(FILTER library_sources EXCLUDE REGEX "/src/cli/main\\.c$")
include(cmake/Generate.cmake)
add_library(snuglib STATIC ${library_sources} ${generated_sources})
target_include_directories(snuglib PUBLIC src "${generated_dir}")
target_link_libraries(snuglib PUBLIC ${libraries} Threads::Threads m ${CMAKE_DL_LIBS})
if(SNUG_WERROR)
  target_compile_options(snuglib PUBLIC -Werror)
endif()
if(SNUG_SANITIZE)
  set(sanitize -fsanitize=address,undefined -fno-sanitize-recover=all -fno-omit-frame-pointer)
  if(CMAKE_C_COMPILER_ID MATCHES Clang)
    # Unlike gcc's, clang's check also stops at NULL + 0, which is where every empty list ends.
    list(APPEND sanitize -fno-sanitize=pointer-overflow)
  endif()
  target_compile_options(snuglib PUBLIC ${sanitize})
  # Older sanitizers crash at start-up, now and then, when a newer kernel places a PIE.
  target_link_options(snuglib PUBLIC ${sanitize} -no-pie)
endif()
if(SNUG_FUZZ)
  # Coverage alone: tracing comparisons would slow the sanitized tests, which share this build.
  target_compile_options(snuglib PUBLIC -fsanitize-coverage=inline-8bit-counters,pc-table)
endif()

add_executable(snug src/cli/main.c)
target_link_libraries(snug PRIVATE snuglib)
include(cmake/Install.cmake)

if(SNUG_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()
