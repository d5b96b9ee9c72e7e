option(RNNC_SANITIZE "Build with ASan, UBSan and libFuzzer's coverage" OFF)
if(NOT RNNC_SANITIZE)
  return()
endif()

# vptr would need the type information of the prebuilt libraries.
set(sanitizers -fsanitize=address,undefined,fuzzer-no-link -fno-sanitize=vptr)
set(instrumentation ${sanitizers} -fno-sanitize-recover=all -fno-omit-frame-pointer
  -gline-tables-only)
add_compile_options(${instrumentation})
add_link_options(${sanitizers})
target_compile_options(RnncPrecompiled PRIVATE ${instrumentation})

add_library(RnncSanitizerOptions OBJECT ${PROJECT_SOURCE_DIR}/test/fuzz/SanitizerOptions.cpp)
link_libraries(RnncSanitizerOptions)

# Python cannot load an instrumented module.
set(CMAKE_DISABLE_FIND_PACKAGE_Python ON)
