# What is shipped has no crash points and no sanitizer.
if(NOT LAMINA_CRASH_POINTS AND NOT LAMINA_SANITIZE)
  lamina_add_python_tests(install)
endif()
