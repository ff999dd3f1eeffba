# Sources that are derived from the tree: the version, the list of commands and embedded files.
set(generated_dir "${CMAKE_BINARY_DIR}/generated")

# Rewrites a file only when it changes, so that configuring again rebuilds nothing.
function(generate name text)
  file(WRITE "${generated_dir}/${name}.new" "${text}")
  configure_file("${generated_dir}/${name}.new" "${generated_dir}/${name}" COPYONLY)
endfunction()

generate(version.h "#pragma once
#define SNUG_VERSION \"${PROJECT_VERSION}\"
#define SNUG_SUMMARY \"${PROJECT_DESCRIPTION}\"
")

file(GLOB command_files CONFIGURE_DEPENDS src/cli/cmd_*.c)
set(declarations "")
set(addresses "")
foreach(path IN LISTS command_files)
  string(REGEX REPLACE ".*/cmd_(.*)\\.c$" "command_\\1" symbol "${path}")
  string(APPEND declarations "extern const struct subcommand ${symbol};\n")
  string(APPEND addresses "&${symbol}, ")
endforeach()
generate(commands.c
  "#include \"cli/subcommand.h\"\n${declarations}const struct subcommand *const commands[] = {${addresses}NULL};\n")
set(generated_sources "${generated_dir}/commands.c")

# A script or page under src/ becomes a string: worker.py is `const char embedded_worker_py[]`.
file(GLOB_RECURSE embedded_files CONFIGURE_DEPENDS src/*.py src/*.sh src/*.html src/*.css src/*.js)
foreach(path IN LISTS embedded_files)
  get_filename_component(name "${path}" NAME)
  string(MAKE_C_IDENTIFIER "embedded_${name}" symbol)
  file(READ "${path}" hex HEX)
  string(REGEX REPLACE "(..)" "'\\\\x\\1'," bytes "${hex}")
  generate(${symbol}.c "const char ${symbol}[] = {${bytes}0};\n")
  list(APPEND generated_sources "${generated_dir}/${symbol}.c")
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS "${path}")
endforeach()
