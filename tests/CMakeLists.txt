pkg_check_modules(CMOCKA REQUIRED IMPORTED_TARGET cmocka)
find_program(LAMINA_PYTHON python3 HINTS /usr/bin REQUIRED)

# A new store has the shared form where the kernel can mount it. These tests run once more, as NAME-directory,
# with the directory form. The sanitizers see that form in the first two, and in the rootless tests.
set(both_forms "integration/layer_(entries|model)")
if(NOT LAMINA_SANITIZE)
  string(APPEND both_forms "|integration/(layer_(attributes|memory|streams)|commit|check|id_maps|prune_disk_use)")
  string(APPEND both_forms "|api/change|crash/(kill-points|stop-points|write-errors|power-cuts|random-kills|full_disk)")
endif()

# lamina_add_test(NAME name COMMAND command... [SOURCE file] [LABELS label...] [TIMEOUT seconds])
#
# Registers a test that runs in the sandbox; exit status 77 skips it. SOURCE may add settings in comments:
#   ctest-labels: threads crash   "threads" also runs under ThreadSanitizer, "crash" with crash points
#   ctest-timeout: 600
# A source that starts threads, or names a crash point, gets the label without asking.
function(lamina_add_test)
  cmake_parse_arguments(PARSE_ARGV 0 test "" "NAME;SOURCE;TIMEOUT" "COMMAND;LABELS")
  if(NOT test_TIMEOUT)
    set(test_TIMEOUT 300)
  endif()
  if(test_SOURCE)
    file(READ ${test_SOURCE} text)
    if(text MATCHES "ctest-labels: ([a-z ]*[a-z])")
      string(REPLACE " " ";" labels ${CMAKE_MATCH_1})
      list(APPEND test_LABELS ${labels})
    endif()
    if(text MATCHES "ctest-timeout: ([0-9]+)")
      set(test_TIMEOUT ${CMAKE_MATCH_1})
    endif()
    if(text MATCHES "pthread_create|run_threads")
      list(APPEND test_LABELS threads)
    endif()
    if(text MATCHES "LAMINA_(CRASH|STOP)_AT|needs_crash_points")
      list(APPEND test_LABELS crash)
    endif()
  endif()
  set(sandbox ${PROJECT_SOURCE_DIR}/tests/sandbox ${PROJECT_BINARY_DIR})
  set(names ${test_NAME})
  add_test(NAME ${test_NAME} COMMAND ${sandbox} ${test_COMMAND})
  if(test_NAME MATCHES "^(${both_forms})$")
    list(APPEND names ${test_NAME}-directory)
    add_test(NAME ${test_NAME}-directory COMMAND ${sandbox} env LAMINA_LAYER_FORM=directory ${test_COMMAND})
  endif()
  set_tests_properties(${names} PROPERTIES LABELS "${test_LABELS}" TIMEOUT ${test_TIMEOUT} SKIP_RETURN_CODE 77)
endfunction()

# Makes each FOLDER/test-NAME.c the cmocka program FOLDER-NAME, and the test FOLDER/NAME.
function(lamina_add_c_tests folder library)
  file(GLOB sources CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/tests/${folder}/test-*.c)
  foreach(source ${sources})
    string(REGEX REPLACE ".*/test-(.*)\\.c$" "\\1" name ${source})
    add_executable(${folder}-${name} ${source})
    target_link_libraries(${folder}-${name} PRIVATE test-support ${library})
    lamina_add_test(NAME ${folder}/${name} COMMAND $<TARGET_FILE:${folder}-${name}>
      SOURCE ${source} LABELS ${folder})
  endforeach()
endfunction()

# Makes each FOLDER/test_NAME.py the test FOLDER/NAME, with the fixtures of integration/support.
function(lamina_add_python_tests folder)
  file(GLOB sources CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/tests/${folder}/test_*.py)
  foreach(source ${sources})
    string(REGEX REPLACE ".*/test_(.*)\\.py$" "\\1" name ${source})
    lamina_add_test(NAME ${folder}/${name} COMMAND ${LAMINA_PYTHON} -m pytest ${source}
      SOURCE ${source} LABELS ${folder})
  endforeach()
endfunction()

file(GLOB sources CONFIGURE_DEPENDS support/*.c)
add_library(test-support STATIC ${sources})
target_include_directories(test-support PUBLIC . ${PROJECT_SOURCE_DIR}/client/include)
target_link_libraries(test-support PUBLIC PkgConfig::CMOCKA Threads::Threads)

lamina_add_c_tests(unit lamina-internal)
lamina_add_c_tests(api lamina)
lamina_add_python_tests(integration)

# This test decides when the pool's threads start, wake up and time out.
target_sources(unit-thread-pool PRIVATE ${PROJECT_SOURCE_DIR}/service/thread-pool.c)
target_include_directories(unit-thread-pool PRIVATE ${PROJECT_SOURCE_DIR}/service)
target_link_options(unit-thread-pool PRIVATE LINKER:--wrap=pthread_create,--wrap=pthread_cond_clockwait)

file(GLOB lists CONFIGURE_DEPENDS */CMakeLists.txt)
foreach(list ${lists})
  get_filename_component(folder ${list} DIRECTORY)
  add_subdirectory(${folder})
endforeach()
