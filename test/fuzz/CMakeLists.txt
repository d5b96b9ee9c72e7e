rnnc_library(RnncFuzzTargets Targets.cpp)
target_link_libraries(RnncFuzzTargets PUBLIC RnncImport)

add_executable(rnnc-replay Replay.cpp)
target_link_libraries(rnnc-replay PRIVATE RnncFuzzTargets)

if(RNNC_SANITIZE)
  add_executable(rnnc-fuzz Fuzz.cpp)
  target_link_libraries(rnnc-fuzz PRIVATE RnncFuzzTargets)
  target_link_options(rnnc-fuzz PRIVATE -fsanitize=fuzzer)
endif()
