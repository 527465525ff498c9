file(GLOB sources CONFIGURE_DEPENDS rig/*.c)
add_library(crash-rig OBJECT ${sources})
target_include_directories(crash-rig PUBLIC . ${PROJECT_SOURCE_DIR})
target_link_libraries(crash-rig PUBLIC test-support lamina)

# Every build has the programs, to be run by hand. They are too slow to be tests of more than one.
file(GLOB sources CONFIGURE_DEPENDS test-*.c)
foreach(source ${sources})
  string(REGEX REPLACE ".*/test-(.*)\\.c$" "\\1" name ${source})
  add_executable(crash-${name} ${source})
  target_link_libraries(crash-${name} PRIVATE crash-rig)
  if(LAMINA_CRASH_POINTS AND NOT LAMINA_SANITIZE)
    lamina_add_test(NAME crash/${name} COMMAND $<TARGET_FILE:crash-${name}> LABELS crash TIMEOUT 3600)
  endif()
endforeach()

add_executable(crash-long-mode long-mode.c)
target_link_libraries(crash-long-mode PRIVATE crash-rig)

if(LAMINA_CRASH_POINTS AND NOT LAMINA_SANITIZE)
  lamina_add_python_tests(crash)
endif()
