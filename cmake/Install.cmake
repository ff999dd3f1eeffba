# What is installed beside the binary, and the packages.
include(GNUInstallDirs)

file(GLOB reference_sources CONFIGURE_DEPENDS tools/reference/*.c)
add_executable(snug-reference ${reference_sources})
target_link_libraries(snug-reference PRIVATE snuglib)

set(share_dir "${CMAKE_BINARY_DIR}/share")
add_custom_command(OUTPUT "${share_dir}/man/man1/snug.1"
  COMMAND snug-reference share "${share_dir}"
  DEPENDS snug-reference
  COMMENT "Writing man pages, completions and schemas")
add_custom_target(share ALL DEPENDS "${share_dir}/man/man1/snug.1")
add_custom_target(docs COMMAND snug-reference options "${PROJECT_SOURCE_DIR}/docs/options.md")

install(TARGETS snug RUNTIME DESTINATION "${CMAKE_INSTALL_BINDIR}")
install(DIRECTORY "${share_dir}/" DESTINATION "${CMAKE_INSTALL_DATAROOTDIR}")
install(FILES LICENSE DESTINATION "${CMAKE_INSTALL_DOCDIR}")
install(FILES README.md DESTINATION "${CMAKE_INSTALL_DOCDIR}" OPTIONAL)
install(DIRECTORY docs DESTINATION "${CMAKE_INSTALL_DOCDIR}")

set(CPACK_GENERATOR DEB)
set(CPACK_PACKAGE_CONTACT "The snug authors")
set(CPACK_PACKAGE_DESCRIPTION_SUMMARY "${PROJECT_DESCRIPTION}")
set(CPACK_DEBIAN_PACKAGE_DESCRIPTION
  "Runs tasks under limits on memory and time, on one machine or through Slurm or\nPBS. It says why each one failed, retries it with what it lacked, and resumes.")
set(CPACK_DEBIAN_PACKAGE_SECTION science)
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
set(CPACK_DEBIAN_PACKAGE_SUGGESTS python3)
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_STRIP_FILES ON)
set(CPACK_INSTALL_DEFAULT_DIRECTORY_PERMISSIONS
  OWNER_READ OWNER_WRITE OWNER_EXECUTE GROUP_READ GROUP_EXECUTE WORLD_READ WORLD_EXECUTE)
include(CPack)
