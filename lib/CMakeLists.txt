add_subdirectory(Runtime)

add_library(RnncLoader STATIC Loader/Library.cpp)
set_target_properties(RnncLoader PROPERTIES POSITION_INDEPENDENT_CODE ON)
target_link_libraries(RnncLoader PUBLIC ${CMAKE_DL_LIBS})
if(RNNC_SANITIZE)
  # That check reads a tag before each function, where a model may have no page.
  target_compile_options(RnncLoader PRIVATE -fno-sanitize=function)
endif()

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
rnnc_stage(Autodiff RnncSupport)
rnnc_stage(Polyhedral RnncSupport ${RNNC_ISL})
rnnc_stage(Codegen RnncSupport)
rnnc_stage(Import RnncInterpreter ${RNNC_ONNX_PROTO} ${RNNC_PROTOBUF})
rnnc_stage(Driver RnncImport RnncAutodiff RnncTransforms RnncPolyhedral RnncCodegen
  RnncLoader lldELF)
add_dependencies(RnncDriver RnncRuntimeBitcode)
file(REAL_PATH ${RNNC_LIBDNNL} dnnl)
string(REGEX MATCH "libdnnl\\.so\\.[0-9]+" dnnl ${dnnl})
set_source_files_properties(Driver/Link.cpp PROPERTIES COMPILE_DEFINITIONS RNNC_LIBDNNL="${dnnl}")
set_source_files_properties(Driver/CommandLine.cpp PROPERTIES
  COMPILE_DEFINITIONS RNNC_VERSION="${PROJECT_VERSION}")
