foreach(tool rnnc rnnc-opt)
  add_executable(${tool} ${tool}/Main.cpp)
  target_link_libraries(${tool} PRIVATE RnncDriver)
  # LLVM's libraries may lie outside the loader's search path.
  set_target_properties(${tool} PROPERTIES INSTALL_RPATH_USE_LINK_PATH ON)
  install(TARGETS ${tool} EXPORT rnncTargets DESTINATION bin COMPONENT tools)
endforeach()
