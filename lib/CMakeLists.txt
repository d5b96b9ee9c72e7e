add_subdirectory(Runtime)

add_library(RnncLoader STATIC Loader/Library.cpp)
set_target_properties(RnncLoader PROPERTIES POSITION_INDEPENDENT_CODE ON)
target_link_libraries(RnncLoader PUBLIC ${CMAKE_DL_LIBS})

# One library for each folder, which may use only those named after it.
function(rnnc_stage name)
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS ${name}/*.cpp)
  rnnc_library(Rnnc${name} ${sources})
  target_link_libraries(Rnnc${name} PUBLIC RnncDialects ${ARGN})
  add_dependencies(Rnnc${name} RnncPassesIncGen)
endfunction()

rnnc_stage(Support)
rnnc_stage(Interpreter RnncSupport)
rnnc_stage(Transforms RnncSupport)
rnnc_stage(Polyhedral RnncSupport ${RNNC_ISL})
rnnc_stage(Codegen RnncSupport)
