# The tests build the examples as a user would. Here they meet the project's warnings and clang-tidy.
if(LAMINA_TESTS)
  add_library(examples OBJECT examples/bus-watcher.c examples/ci-runner.c)
  target_link_libraries(examples PRIVATE lamina)
endif()

find_program(SCDOC scdoc)
if(NOT SCDOC)
  message(STATUS "scdoc is missing: no man pages")
  return()
endif()

file(GLOB sources CONFIGURE_DEPENDS *.scd)
foreach(source ${sources})
  get_filename_component(page ${source} NAME_WLE)
  string(REGEX REPLACE ".*\\." "" section ${page})

  # laminactl writes the part about its commands, which takes a build that can run here.
  if(page STREQUAL "laminactl.1")
    if(LAMINA_SANITIZE OR (CMAKE_CROSSCOMPILING AND NOT CMAKE_CROSSCOMPILING_EMULATOR))
      continue()
    endif()
    add_custom_command(OUTPUT ${page}.scd COMMAND laminactl __manual < ${source} > ${page}.scd
      DEPENDS laminactl ${source})
    set(source ${CMAKE_CURRENT_BINARY_DIR}/${page}.scd)
  endif()

  add_custom_command(OUTPUT ${page} COMMAND ${SCDOC} < ${source} > ${page} DEPENDS ${source})
  list(APPEND pages ${page})
  install(FILES ${CMAKE_CURRENT_BINARY_DIR}/${page} DESTINATION ${CMAKE_INSTALL_MANDIR}/man${section})
endforeach()

add_custom_target(man ALL DEPENDS ${pages})
