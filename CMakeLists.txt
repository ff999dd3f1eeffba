cmake_minimum_required(VERSION 3.16)
project(snug VERSION 0.1.0 LANGUAGES C)

option(SNUG_TESTS "Build the unit tests and the programs that tests run" OFF)
option(SNUG_SANITIZE "Build with AddressSanitizer and UBSan" OFF)
option(SNUG_FUZZ "Also build the fuzzers; needs clang and SNUG_SANITIZE" OFF)
option(SNUG_WERROR "Treat warnings as errors" OFF)

if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE RelWithDebInfo CACHE STRING "" FORCE)
endif()
set(CMAKE_C_STANDARD 11)
set(CMAKE_C_EXTENSIONS ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
add_compile_definitions(_GNU_SOURCE _FILE_OFFSET_BITS=64)
add_compile_options(-Wall -Wextra -Wshadow -Wstrict-prototypes -Wmissing-prototypes)

find_package(PkgConfig REQUIRED)
find_package(Threads REQUIRED)
pkg_check_modules(DEPS REQUIRED IMPORTED_TARGET json-c yaml-0.1 libpcre2-8 libxxhash zlib)

# Everything but main() is one library, which the unit tests link too.
file(GLOB_RECURSE library_sources CONFIGURE_DEPENDS src/*.c)
list(FILTER library_sources EXCLUDE REGEX "/src/cli/main\\.c$")
include(cmake/Generate.cmake)
add_library(snuglib STATIC ${library_sources} ${generated_sources})
target_include_directories(snuglib PUBLIC src "${generated_dir}")
target_link_libraries(snuglib PUBLIC PkgConfig::DEPS Threads::Threads m ${CMAKE_DL_LIBS})
if(SNUG_WERROR)
  target_compile_options(snuglib PUBLIC -Werror)
endif()
if(SNUG_SANITIZE)
  set(sanitize -fsanitize=address,undefined -fno-sanitize-recover=all -fno-omit-frame-pointer)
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

if(SNUG_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()
