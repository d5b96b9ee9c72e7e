# rnnc_add_model(<target> MODEL <file> [STATIC] [NAME <name>] [WEIGHTS <file>] [OPTIONS <flag>...])
#
# Compiles a model to lib<name>.so and <name>.h, for <target> to link and include.
# Sets <name>_LIBRARY to the library's path, for install(FILES).
# With STATIC, the model becomes a part of <target>, and uses one thread unless OPTIONS say more.
function(rnnc_add_model target)
  cmake_parse_arguments(PARSE_ARGV 1 arg "STATIC" "MODEL;NAME;WEIGHTS" "OPTIONS")
  if(NOT DEFINED arg_MODEL OR DEFINED arg_UNPARSED_ARGUMENTS OR arg_KEYWORDS_MISSING_VALUES MATCHES
     "NAME|WEIGHTS")
    message(FATAL_ERROR
      "usage: rnnc_add_model(target MODEL file [STATIC] [NAME name] [WEIGHTS file] "
      "[OPTIONS flag...])")
  endif()

  get_target_property(type ${target} TYPE)
  if(arg_STATIC AND type STREQUAL OBJECT_LIBRARY)
    message(FATAL_ERROR "rnnc_add_model: STATIC needs a target that is linked or archived, "
      "and ${target} is an OBJECT library")
  endif()

  cmake_path(ABSOLUTE_PATH arg_MODEL OUTPUT_VARIABLE model)
  if(NOT DEFINED arg_NAME)
    cmake_path(GET model STEM LAST_ONLY stem)
    string(MAKE_C_IDENTIFIER "${stem}" arg_NAME)
  endif()
  set(weights)
  if(DEFINED arg_WEIGHTS)
    cmake_path(ABSOLUTE_PATH arg_WEIGHTS OUTPUT_VARIABLE weights)
    list(APPEND arg_OPTIONS --weights "${weights}")
  endif()

  set(folder "${CMAKE_CURRENT_BINARY_DIR}/${target}.models")
  set(library "${folder}/lib${arg_NAME}.so")
  set(linked "${library}")
  if(arg_STATIC)
    set(library "${folder}/${arg_NAME}.o")
    _rnnc_link_statically(arg_OPTIONS linked)
  endif()
  add_custom_command(OUTPUT "${library}" "${folder}/${arg_NAME}.h"
    COMMAND ${CMAKE_COMMAND} -E make_directory "${folder}"
    COMMAND rnnc::rnnc compile "${model}" ${arg_OPTIONS} -o "${library}"
    DEPENDS rnnc::rnnc-compiler "${model}" ${weights}
    COMMENT "Compiling the model ${arg_NAME}" VERBATIM)
  add_custom_target(${target}_${arg_NAME}_model DEPENDS "${library}")
  add_dependencies(${target} ${target}_${arg_NAME}_model)

  # Unlike target_link_libraries, properties do not tie the caller to one of its two signatures.
  set_property(TARGET ${target} APPEND PROPERTY LINK_LIBRARIES ${linked})
  target_include_directories(${target} PUBLIC "$<BUILD_INTERFACE:${folder}>")
  if(arg_STATIC)
    target_sources(${target} PRIVATE "${library}")
    set_property(TARGET ${target} APPEND PROPERTY INTERFACE_LINK_LIBRARIES ${linked})
  else()
    set_property(TARGET ${target} APPEND PROPERTY INTERFACE_LINK_LIBRARIES
      "$<BUILD_INTERFACE:${library}>")
    set(${arg_NAME}_LIBRARY "${library}" PARENT_SCOPE)
  endif()
endfunction()

# Completes the flags in <options_name>, and sets <libraries_name> to what the object file needs.
function(_rnnc_link_statically options_name libraries_name)
  set(options ${${options_name}})
  if(NOT options MATCHES "(^|;)--?threads[;=]")
    list(APPEND options --threads 1)
  endif()
  set(libraries m)
  if(NOT options MATCHES "(^|;)--?threads[;=]1(;|$)")
    if(options MATCHES "(^|;)--?openmp[;=]gnu")
      list(APPEND libraries -l:libgomp.so.1)
    else()
      list(APPEND libraries -l:libomp.so.5)
    endif()
  endif()
  if(options MATCHES "(^|;)--?gemm[;=]onednn")
    list(APPEND libraries dnnl)
  endif()
  set(${options_name} ${options} --emit obj PARENT_SCOPE)
  set(${libraries_name} ${libraries} PARENT_SCOPE)
endfunction()
