# The sources are written for a current glibc. These headers stand before the system's, and add what an older glibc
# or musl lacks.
include(CheckSymbolExists)
check_symbol_exists(__GLIBC__ stdio.h LAMINA_GLIBC)
include_directories(SYSTEM ${CMAKE_CURRENT_LIST_DIR})

if(NOT LAMINA_GLIBC)
  include_directories(SYSTEM ${CMAKE_CURRENT_LIST_DIR}/musl ${PROJECT_BINARY_DIR}/musl)

  execute_process(COMMAND ${CMAKE_C_COMPILER} -dM -E -include errno.h -x c /dev/null OUTPUT_VARIABLE names
    COMMAND_ERROR_IS_FATAL ANY)
  string(REGEX MATCHALL "#define E[A-Z0-9]+ [0-9]" names "${names}")
  string(REGEX REPLACE "#define (E[A-Z0-9]+) [0-9];?" "ERRNO_NAME(\\1)\n" names "${names}")
  file(CONFIGURE OUTPUT ${PROJECT_BINARY_DIR}/musl/errno-names.h CONTENT "${names}")

  # A thread gets 128 KiB of stack from musl, unless the program or one of its libraries asks for more.
  add_link_options(LINKER:-z,stack-size=2097152)
endif()
