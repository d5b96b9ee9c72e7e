# rnnc_add_model(<target> MODEL <file> [NAME <name>] [WEIGHTS <file>] [OPTIONS <flag>...])
#
# Compiles a model to lib<name>.so and <name>.h, for <target> to link and include.
# Sets <name>_LIBRARY to the library's path, for install(FILES).
function(rnnc_add_model target)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "MODEL;NAME;WEIGHTS" "OPTIONS")
  if(NOT DEFINED arg_MODEL OR DEFINED arg_UNPARSED_ARGUMENTS OR arg_KEYWORDS_MISSING_VALUES MATCHES
     "NAME|WEIGHTS")
    message(FATAL_ERROR
      "usage: rnnc_add_model(target MODEL file [NAME name] [WEIGHTS file] [OPTIONS flag...])")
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
  add_custom_command(OUTPUT "${library}" "${folder}/${arg_NAME}.h"
    COMMAND ${CMAKE_COMMAND} -E make_directory "${folder}"
    COMMAND rnnc::rnnc compile "${model}" ${arg_OPTIONS} -o "${library}"
    DEPENDS rnnc::rnnc "${model}" ${weights}
    COMMENT "Compiling the model ${arg_NAME}" VERBATIM)
  add_custom_target(${target}_${arg_NAME}_model DEPENDS "${library}")
  add_dependencies(${target} ${target}_${arg_NAME}_model)

  # Unlike target_link_libraries, properties do not tie the caller to one of its two signatures.
  set_property(TARGET ${target} APPEND PROPERTY LINK_LIBRARIES "${library}")
  set_property(TARGET ${target} APPEND PROPERTY INTERFACE_LINK_LIBRARIES
    "$<BUILD_INTERFACE:${library}>")
  target_include_directories(${target} PUBLIC "$<BUILD_INTERFACE:${folder}>")
  set(${arg_NAME}_LIBRARY "${library}" PARENT_SCOPE)
endfunction()
