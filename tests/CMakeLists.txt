pkg_check_modules(CMOCKA REQUIRED IMPORTED_TARGET cmocka)

# unit/FOLDER/test_NAME.c is one cmocka program, for src/FOLDER/.
file(GLOB_RECURSE unit_sources CONFIGURE_DEPENDS unit/test_*.c)
foreach(source IN LISTS unit_sources)
  get_filename_component(name "${source}" NAME_WE)
  add_executable(${name} "${source}")
  target_include_directories(${name} PRIVATE unit)
  target_link_libraries(${name} PRIVATE snuglib PkgConfig::CMOCKA)
  add_test(NAME ${name} COMMAND ${name} WORKING_DIRECTORY "${PROJECT_SOURCE_DIR}")
endforeach()

# programs/NAME.c is a task for tests to run, and programs/libNAME.c a library for them to load.
# Neither is sanitized, since tests measure their memory.
file(GLOB program_sources CONFIGURE_DEPENDS programs/*.c)
foreach(source IN LISTS program_sources)
  get_filename_component(name "${source}" NAME_WE)
  if(name MATCHES "^lib")
    add_library(${name} MODULE "${source}")
  else()
    add_executable(${name} "${source}")
  endif()
  target_link_libraries(${name} PRIVATE Threads::Threads ${CMAKE_DL_LIBS})
  set_target_properties(${name} PROPERTIES PREFIX ""
    RUNTIME_OUTPUT_DIRECTORY "${CMAKE_BINARY_DIR}/programs"
    LIBRARY_OUTPUT_DIRECTORY "${CMAKE_BINARY_DIR}/programs")
endforeach()

# fuzz/fuzz_NAME.c is a libFuzzer target, with seeds in fuzz/NAME/ and words in fuzz/NAME.dict.
# Other builds only compile it, so that the linter knows its flags.
file(GLOB fuzz_sources CONFIGURE_DEPENDS fuzz/fuzz_*.c)
foreach(source IN LISTS fuzz_sources)
  get_filename_component(name "${source}" NAME_WE)
  if(SNUG_FUZZ)
    add_executable(${name} "${source}")
    target_link_options(${name} PRIVATE -fsanitize=fuzzer)
  else()
    add_library(${name} OBJECT "${source}")
  endif()
  target_compile_options(${name} PRIVATE -Wno-missing-prototypes)
  target_link_libraries(${name} PRIVATE snuglib)
endforeach()
