find_package(Python 3.11 COMPONENTS Interpreter Development.Module)
if(Python_FOUND)
  execute_process(COMMAND ${Python_EXECUTABLE} -m nanobind --cmake_dir
    OUTPUT_VARIABLE nanobind_ROOT OUTPUT_STRIP_TRAILING_WHITESPACE ERROR_QUIET)
  find_package(nanobind CONFIG QUIET)
endif()
if(NOT nanobind_FOUND AND SKBUILD)
  message(FATAL_ERROR "the Python package needs nanobind and Python's headers (python3-dev)")
elseif(NOT nanobind_FOUND)
  message(STATUS "nanobind not found: the Python package is left out")
  return()
endif()

# build/python is an importable copy of the package that follows the sources.
set(package ${PROJECT_BINARY_DIR}/python/rnnc)
# STABLE_ABI takes effect from Python 3.12 on. It asks for a target that CMake 3.25 lacks, and that
# on Linux is the same as the usual one.
add_library(Python::SABIModule INTERFACE IMPORTED)
target_link_libraries(Python::SABIModule INTERFACE Python::Module)
nanobind_add_module(_native STABLE_ABI NB_SUPPRESS_WARNINGS Native.cpp State.cpp)
target_link_libraries(_native PRIVATE RnncLoader)
set_target_properties(_native PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${package})
# In a wheel, the prefix is the package's folder.
install(TARGETS _native DESTINATION . COMPONENT python EXCLUDE_FROM_ALL)

file(MAKE_DIRECTORY ${package}/bin ${package}/torch)
file(GLOB_RECURSE sources CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR}/rnnc
  rnnc/*.py rnnc/*.pyi rnnc/*.rnn rnnc/py.typed)
foreach(source ${sources})
  file(CREATE_LINK ${CMAKE_CURRENT_SOURCE_DIR}/rnnc/${source} ${package}/${source} SYMBOLIC)
endforeach()
foreach(tool rnnc rnnc-compiler)
  file(CREATE_LINK ${CMAKE_RUNTIME_OUTPUT_DIRECTORY}/${tool} ${package}/bin/${tool} SYMBOLIC)
endforeach()
