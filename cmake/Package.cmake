# Installs what find_package(rnnc) reads.
include(CMakePackageConfigHelpers)

# The package holds only programs, so it also serves a cross-build.
write_basic_package_version_file(rnncConfigVersion.cmake
  COMPATIBILITY SameMinorVersion ARCH_INDEPENDENT)
install(EXPORT rnncTargets NAMESPACE rnnc:: DESTINATION share/cmake/rnnc COMPONENT cmake)
install(FILES cmake/rnncConfig.cmake cmake/RnncAddModel.cmake
  ${PROJECT_BINARY_DIR}/rnncConfigVersion.cmake DESTINATION share/cmake/rnnc COMPONENT cmake)
