# The time goes into MLIR and LLVM, which are already built; -O1 halves the build.
if(NOT CMAKE_BUILD_TYPE)
  add_compile_options(-O1)
endif()
add_compile_options(-Wall -Wextra -Wno-unused-parameter -Wno-missing-field-initializers)
if(CMAKE_CXX_COMPILER_ID STREQUAL "Clang")
  add_compile_options("SHELL:-Xclang -fno-pch-timestamp")
  add_link_options(-fuse-ld=lld)
  # libstdc++ 12 calls a deprecated function of its own in std::stable_sort.
  add_compile_options(-Wno-deprecated-declarations)
endif()
add_compile_definitions(ONNX_ML=1 ONNX_NAMESPACE=onnx)

include_directories(${PROJECT_SOURCE_DIR}/include ${PROJECT_SOURCE_DIR}/dialects)
include_directories(SYSTEM
  ${PROJECT_BINARY_DIR}/include ${PROJECT_BINARY_DIR}/dialects
  ${LLVM_INCLUDE_DIRS} ${MLIR_INCLUDE_DIRS} ${RNNC_ISL_INCLUDE} ${RNNC_ONNX_INCLUDE})

file(CONFIGURE OUTPUT ${PROJECT_BINARY_DIR}/Precompiled.cpp CONTENT "")
add_library(RnncPrecompiled OBJECT ${PROJECT_BINARY_DIR}/Precompiled.cpp)
target_precompile_headers(RnncPrecompiled PRIVATE ${PROJECT_SOURCE_DIR}/cmake/Precompiled.h)

function(rnnc_library name)
  add_library(${name} STATIC ${ARGN})
  target_precompile_headers(${name} REUSE_FROM RnncPrecompiled)
  target_link_libraries(${name} PUBLIC MLIR LLVM)
endfunction()
