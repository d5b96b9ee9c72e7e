foreach(tool rnnc-compiler rnnc-opt)
  add_executable(${tool} ${tool}/Main.cpp)
  target_link_libraries(${tool} PRIVATE RnncDriver)
endforeach()

# It starts quickly, since it has only LLVM's static support library.
add_executable(rnnc rnnc/Main.cpp ${PROJECT_SOURCE_DIR}/lib/Support/Files.cpp)
target_link_libraries(rnnc PRIVATE RnncGraphs LLVMSupport)
target_link_options(rnnc PRIVATE LINKER:--as-needed,--gc-sections)
add_dependencies(rnnc rnnc-compiler)

foreach(tool rnnc rnnc-compiler rnnc-opt)
  # LLVM's libraries may lie outside the loader's search path.
  set_target_properties(${tool} PROPERTIES INSTALL_RPATH_USE_LINK_PATH ON)
  install(TARGETS ${tool} EXPORT rnncTargets DESTINATION bin COMPONENT tools)
endforeach()
