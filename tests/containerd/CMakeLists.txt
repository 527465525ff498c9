lamina_add_python_tests(containerd)

# Built by a test, outside the sandbox, so that it finds Go's cache and an ordinary build needs no Go.
add_test(NAME containerd/build-suite
  COMMAND ${CMAKE_COMMAND} -E env GO111MODULE=off GOPATH=/usr/share/gocode CGO_ENABLED=0
    /usr/bin/go test -c -vet=off -ldflags=-w -o ${CMAKE_CURRENT_BINARY_DIR}/suite.test
  WORKING_DIRECTORY ${CMAKE_CURRENT_SOURCE_DIR}/suite)
set_tests_properties(containerd/build-suite PROPERTIES FIXTURES_SETUP containerd-suite LABELS containerd)
set_tests_properties(containerd/suite PROPERTIES FIXTURES_REQUIRED containerd-suite)
