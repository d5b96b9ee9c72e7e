find_package(MLIR REQUIRED CONFIG HINTS /usr/lib/llvm-22/lib/cmake/mlir)
if(NOT LLVM_VERSION_MAJOR EQUAL 22)
  message(FATAL_ERROR "rnnc needs LLVM and MLIR 22, not ${LLVM_VERSION}")
endif()
find_package(LLD REQUIRED CONFIG HINTS ${LLVM_LIBRARY_DIR}/cmake/lld)
list(APPEND CMAKE_MODULE_PATH ${MLIR_CMAKE_DIR} ${LLVM_CMAKE_DIR})
include(TableGen)
include(AddLLVM)
include(AddMLIR)

# The runtime is LLVM bitcode, whichever compiler builds the rest.
find_program(RNNC_CLANG clang HINTS ${LLVM_TOOLS_BINARY_DIR} NO_DEFAULT_PATH REQUIRED)

# LLVM's own isl keeps small integers in place, which makes it much faster than one on GMP.
# It comes without the C++ interface, which is a header alone.
find_library(RNNC_POLLY_ISL PollyISL HINTS ${LLVM_LIBRARY_DIR} REQUIRED)
find_path(RNNC_ISL_CPP_INCLUDE isl/cpp.h REQUIRED)
set(RNNC_ISL_INCLUDE ${LLVM_INCLUDE_DIR}/polly ${RNNC_ISL_CPP_INCLUDE})
find_library(RNNC_ONNX_PROTO onnx_proto REQUIRED)
find_path(RNNC_ONNX_INCLUDE onnx/onnx_pb.h REQUIRED)
find_library(RNNC_PROTOBUF protobuf REQUIRED)
find_library(RNNC_LIBFST fst REQUIRED)

# Compiled libraries name these two; the compiler itself links neither.
find_library(RNNC_LIBOMP libomp.so.5 HINTS ${LLVM_LIBRARY_DIR} REQUIRED)
find_library(RNNC_LIBDNNL NAMES libdnnl.so.3 libdnnl.so.2 REQUIRED)
# The two versions make their primitives differently, so the header has to be the library's own.
cmake_path(GET RNNC_LIBDNNL PARENT_PATH dnnl_folder)
find_path(RNNC_DNNL_INCLUDE dnnl.h HINTS ${dnnl_folder}/../include REQUIRED)

find_program(RNNC_CCACHE ccache)
if(RNNC_CCACHE AND NOT CMAKE_CXX_COMPILER_LAUNCHER)
  set(CMAKE_CXX_COMPILER_LAUNCHER ${CMAKE_COMMAND} -E env
      CCACHE_SLOPPINESS=pch_defines,time_macros,include_file_mtime,include_file_ctime
      ${RNNC_CCACHE})
endif()
