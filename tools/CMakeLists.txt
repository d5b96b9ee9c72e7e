foreach(tool rnnc rnnc-opt)
  add_executable(${tool} ${tool}/Main.cpp)
  target_link_libraries(${tool} PRIVATE RnncDriver)
endforeach()
