add_executable(stream-client client.c)
target_link_libraries(stream-client PRIVATE lamina)
lamina_add_python_tests(streams)
