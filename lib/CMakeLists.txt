add_subdirectory(Runtime)

add_library(RnncLoader STATIC Loader/Library.cpp Loader/Open.cpp)
set_target_properties(RnncLoader PROPERTIES POSITION_INDEPENDENT_CODE ON)
target_link_libraries(RnncLoader PUBLIC ${CMAKE_DL_LIBS})
if(RNNC_SANITIZE)
  # That check reads a tag before each function, where a model may have no page.
  target_compile_options(RnncLoader PRIVATE -fno-sanitize=function)
endif()

# It needs no MLIR, and its loops are where `rnnc compose` spends its time.
file(GLOB graphs CONFIGURE_DEPENDS Graphs/*.cpp)
add_library(RnncGraphs STATIC ${graphs})
target_compile_options(RnncGraphs PRIVATE -O2)
target_link_libraries(RnncGraphs PUBLIC ${RNNC_LIBFST})
# OpenFst 1.7 has a template that does not compile, and that nothing uses.
set_source_files_properties(Graphs/OpenFst.cpp PROPERTIES
  COMPILE_OPTIONS "-std=c++17;$<$<CXX_COMPILER_ID:Clang>:-fdelayed-template-parsing>")

# One library for each folder, which may use only those named after it.
function(rnnc_stage name)
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS ${name}/*.cpp)
  rnnc_library(Rnnc${name} ${sources})
  target_link_libraries(Rnnc${name} PUBLIC RnncDialects ${ARGN})
  add_dependencies(Rnnc${name} RnncPassesIncGen)
endfunction()

rnnc_stage(Support)
rnnc_stage(Formats RnncSupport)
rnnc_stage(Interpreter RnncSupport)
rnnc_stage(Target RnncSupport)
rnnc_stage(Backend RnncTarget lldELF)
rnnc_stage(Kernel RnncTarget)
rnnc_stage(Polyhedral RnncTarget ${RNNC_POLLY_ISL})
rnnc_stage(Autodiff RnncSupport)
rnnc_stage(Transforms RnncTarget)
rnnc_stage(Import RnncFormats RnncGraphs RnncInterpreter ${RNNC_ONNX_PROTO} ${RNNC_PROTOBUF})
rnnc_stage(Driver RnncImport RnncTransforms RnncAutodiff RnncPolyhedral RnncKernel RnncBackend
  RnncLoader)
add_dependencies(RnncBackend RnncRuntimeBitcode)
file(REAL_PATH ${RNNC_LIBDNNL} dnnl)
string(REGEX MATCH "libdnnl\\.so\\.[0-9]+" dnnl ${dnnl})
set_source_files_properties(Backend/Link.cpp PROPERTIES COMPILE_DEFINITIONS RNNC_LIBDNNL="${dnnl}")
set_source_files_properties(Driver/CommandLine.cpp PROPERTIES
  COMPILE_DEFINITIONS RNNC_VERSION="${PROJECT_VERSION}")
