# The kills take crash points, and programs without a sanitizer cannot load a library that has one.
if(LAMINA_CRASH_POINTS AND NOT LAMINA_SANITIZE)
  lamina_add_python_tests(releases)
endif()
