# The runtime is linked into every compiled library, as bitcode.
set(sources Call.cpp Context.cpp ContextState.cpp Cores.cpp Cpu.cpp Decode.cpp Fork.cpp
  Memory.cpp OneDnn.cpp OneDnnThreads.cpp Rows.cpp Search.cpp SetWeights.cpp StreamStates.cpp
  Team.cpp Waits.cpp)
set(headers Context.h OneDnn.h System.h Team.h
  ${PROJECT_SOURCE_DIR}/include/rnnc/Runtime/Abi.h
  ${PROJECT_SOURCE_DIR}/include/rnnc/Runtime/Program.h)

function(rnnc_embed input name)
  set(output ${PROJECT_BINARY_DIR}/include/rnnc/Runtime/${name}.inc)
  add_custom_command(OUTPUT ${output} DEPENDS ${input} VERBATIM
    COMMAND ${CMAKE_COMMAND} -DINPUT=${input} -DOUTPUT=${output}
            -P ${PROJECT_SOURCE_DIR}/cmake/Embed.cmake)
  set(embedded ${embedded} ${output} PARENT_SCOPE)
endfunction()

foreach(arch x86_64 aarch64)
  set(modules)
  foreach(source ${sources})
    set(module ${CMAKE_CURRENT_BINARY_DIR}/${source}.${arch}.bc)
    add_custom_command(OUTPUT ${module} DEPENDS ${source} ${headers} VERBATIM
      COMMAND ${RNNC_CLANG} --target=${arch}-unknown-linux-gnu -std=c++20 -O2 -fPIC
              -ffreestanding -fbuiltin -nostdlibinc -fno-exceptions -fno-stack-protector
              $<$<STREQUAL:${arch},aarch64>:-mno-outline-atomics> -Wall -Wextra
              -I${PROJECT_SOURCE_DIR}/include -idirafter ${RNNC_DNNL_INCLUDE} -emit-llvm
              -c ${CMAKE_CURRENT_SOURCE_DIR}/${source} -o ${module}
      COMMAND_EXPAND_LISTS)
    list(APPEND modules ${module})
  endforeach()
  set(linked ${CMAKE_CURRENT_BINARY_DIR}/${arch}.bc)
  add_custom_command(OUTPUT ${linked} DEPENDS ${modules} VERBATIM
    COMMAND ${LLVM_TOOLS_BINARY_DIR}/llvm-link ${modules} -o ${linked})
  rnnc_embed(${linked} ${arch})
endforeach()
rnnc_embed(${PROJECT_SOURCE_DIR}/include/rnnc/Runtime/Abi.h Abi)
add_custom_target(RnncRuntimeBitcode DEPENDS ${embedded})

# Never built: it gives the linters and editors a compile command.
add_library(RnncRuntimeSources OBJECT EXCLUDE_FROM_ALL ${sources})
target_include_directories(RnncRuntimeSources SYSTEM PRIVATE ${RNNC_DNNL_INCLUDE})
