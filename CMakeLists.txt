cmake_minimum_required(VERSION 3.25)

if(NOT CMAKE_CXX_COMPILER AND NOT DEFINED ENV{CXX})
  find_program(RNNC_DEFAULT_CXX clang++-22)
  find_program(RNNC_DEFAULT_CC clang-22)
  if(RNNC_DEFAULT_CXX AND RNNC_DEFAULT_CC)
    set(CMAKE_CXX_COMPILER ${RNNC_DEFAULT_CXX})
    set(CMAKE_C_COMPILER ${RNNC_DEFAULT_CC})
  endif()
endif()

project(rnnc VERSION 0.1.0 LANGUAGES C CXX)

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)

include(cmake/Dependencies.cmake)
include(cmake/Libraries.cmake)
include(cmake/Sanitizers.cmake)

add_subdirectory(dialects)
add_subdirectory(include/rnnc)
add_subdirectory(lib)
add_subdirectory(tools)
add_subdirectory(python-bindings)
if(NOT SKBUILD)
  add_subdirectory(test)
endif()

include(cmake/Package.cmake)
