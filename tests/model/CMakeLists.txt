# The model does not depend on the build, so one build checks it.
if(NOT LAMINA_CRASH_POINTS)
  lamina_add_python_tests(model)
endif()
