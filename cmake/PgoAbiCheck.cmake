# add_pgo_abi_check(<name> HOST <target or file> DEVICE <target or file>
#                   [CONFIG <file>] [OPTIONS <option>...])
#
# Adds a target that runs `pgo-tool abi` when either side changes. docs/porting.md is the manual.

function(add_pgo_abi_check name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "HOST;DEVICE;CONFIG" OPTIONS)
  if(DEFINED arg_UNPARSED_ARGUMENTS OR NOT DEFINED arg_HOST OR NOT DEFINED arg_DEVICE)
    message(FATAL_ERROR "Write add_pgo_abi_check(${name} HOST <target or file> "
      "DEVICE <target or file> [CONFIG <file>] [OPTIONS <option>...]).")
  endif()
  _pgo_layout_find_tool()

  set(files "")
  set(targets "")
  foreach(side IN ITEMS "${arg_HOST}" "${arg_DEVICE}")
    if(TARGET "${side}")
      get_target_property(type "${side}" TYPE)
      list(APPEND targets "${side}")
      if(type STREQUAL "OBJECT_LIBRARY")
        set(side "$<TARGET_OBJECTS:${side}>")
      elseif(type MATCHES "EXECUTABLE|SHARED_LIBRARY|MODULE_LIBRARY")
        set(side "$<TARGET_FILE:${side}>")
      else()
        message(FATAL_ERROR "add_pgo_abi_check: '${side}' gives no ELF file. Name an executable, "
          "a shared library, or an object library of one source.")
      endif()
    else()
      cmake_path(ABSOLUTE_PATH side NORMALIZE)
    endif()
    list(APPEND files "${side}")
  endforeach()

  if(NOT DEFINED arg_CONFIG)
    file(GLOB watched CONFIGURE_DEPENDS pgo.toml) # Configures again when it comes or goes.
    if(EXISTS "${CMAKE_CURRENT_SOURCE_DIR}/pgo.toml")
      set(arg_CONFIG pgo.toml)
    endif()
  endif()
  if(DEFINED arg_CONFIG)
    cmake_path(ABSOLUTE_PATH arg_CONFIG NORMALIZE)
    list(APPEND arg_OPTIONS --config "${arg_CONFIG}")
  endif()

  set(stamp "${CMAKE_CURRENT_BINARY_DIR}/${name}.checked")
  add_custom_command(OUTPUT "${stamp}"
    COMMAND "${PGO_TOOL}" abi ${files} --stamp "${stamp}" ${arg_OPTIONS}
    DEPENDS ${files} ${targets} ${arg_CONFIG} DEPFILE "${stamp}.d"
    WORKING_DIRECTORY "${CMAKE_CURRENT_SOURCE_DIR}"
    COMMENT "Comparing the structs of ${name}" VERBATIM)
  add_custom_target("${name}" ALL DEPENDS "${stamp}")
endfunction()
