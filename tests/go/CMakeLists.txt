# Lets cgo find the library in the build directory.
file(GENERATE OUTPUT lamina.pc CONTENT "Name: lamina
Description: Uninstalled
Version: ${PROJECT_VERSION}
Libs: -L$<TARGET_FILE_DIR:lamina> -Wl,-rpath,$<TARGET_FILE_DIR:lamina> -llamina
Cflags: -I${PROJECT_SOURCE_DIR}/client/include
")

# Go's race detector cannot share a process with one of clang's sanitizers.
if(LAMINA_SANITIZE)
  return()
endif()

# Built by tests, outside the sandbox, so that they find Go's cache and an ordinary build needs no Go.
set(go ${CMAKE_COMMAND} -E env PKG_CONFIG_PATH=${CMAKE_CURRENT_BINARY_DIR} GOPROXY=off GOFLAGS=-buildvcs=false /usr/bin/go)
add_test(NAME go/build-tests COMMAND ${go} test -c -race -vet=off -o ${CMAKE_CURRENT_BINARY_DIR}/lamina.test
  WORKING_DIRECTORY ${CMAKE_CURRENT_SOURCE_DIR})
add_test(NAME go/build-example COMMAND ${go} build -race -o ${CMAKE_CURRENT_BINARY_DIR}/example lamina/example
  WORKING_DIRECTORY ${CMAKE_CURRENT_SOURCE_DIR})
set_tests_properties(go/build-tests go/build-example PROPERTIES FIXTURES_SETUP go-programs RESOURCE_LOCK go LABELS go)

lamina_add_python_tests(go)
set_tests_properties(go/package PROPERTIES FIXTURES_REQUIRED go-programs)
