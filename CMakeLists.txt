cmake_minimum_required(VERSION 3.21)
project(Lamina VERSION 1.1.0 DESCRIPTION "A container layer store in shared memory" LANGUAGES C)

include(GNUInstallDirs)

option(LAMINA_WERROR "Treat compiler warnings as errors" OFF)
option(LAMINA_TESTS "Build the tests" OFF)
option(LAMINA_CRASH_POINTS "Let tests stop or kill a client at each step; never for production" OFF)
option(LAMINA_PROGRAMS "Build laminactl and laminad beside the library" ${PROJECT_IS_TOP_LEVEL})
set(LAMINA_SANITIZE "" CACHE STRING "Sanitizers to build with, as for -fsanitize=")

if(PROJECT_IS_TOP_LEVEL)
  set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
  if(NOT CMAKE_BUILD_TYPE AND NOT CMAKE_CONFIGURATION_TYPES)
    set(CMAKE_BUILD_TYPE RelWithDebInfo CACHE STRING "Build type" FORCE)
  endif()
endif()

set(CMAKE_C_STANDARD 11)
set(CMAKE_C_EXTENSIONS ON)
set(CMAKE_C_VISIBILITY_PRESET hidden)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)

add_compile_definitions(_GNU_SOURCE _FILE_OFFSET_BITS=64 LAMINA_VERSION="${PROJECT_VERSION}")
add_compile_options(
  -Wall -Wextra -Wformat=2 -Wmissing-prototypes -Wstrict-prototypes -Wshadow -Wundef -Wvla -Wwrite-strings
  -Wimplicit-fallthrough -fno-common -fstack-protector-strong)
if(LAMINA_WERROR)
  add_compile_options(-Werror)
endif()
if(LAMINA_CRASH_POINTS)
  add_compile_definitions(LAMINA_CRASH_POINTS)
endif()
if(LAMINA_SANITIZE)
  add_compile_options(-fsanitize=${LAMINA_SANITIZE} -fno-sanitize-recover=all -fno-omit-frame-pointer)
  add_link_options(-fsanitize=${LAMINA_SANITIZE})
endif()

# Lookups gain a fifth by it. It is left out beside the tests, each of which would optimise the library again.
if(NOT DEFINED CMAKE_INTERPROCEDURAL_OPTIMIZATION AND PROJECT_IS_TOP_LEVEL AND NOT LAMINA_TESTS
   AND CMAKE_BUILD_TYPE MATCHES "^Rel|^None$")
  include(CheckIPOSupported)
  check_ipo_supported(RESULT CMAKE_INTERPROCEDURAL_OPTIMIZATION)
endif()

find_package(PkgConfig REQUIRED)
find_package(Threads REQUIRED)

include(client/libc/libc.cmake)

add_subdirectory(shm)
add_subdirectory(client)

# Installed programs find the library under any prefix, with no ldconfig.
if(NOT DEFINED CMAKE_INSTALL_RPATH AND NOT CMAKE_INSTALL_PREFIX STREQUAL "/usr")
  file(RELATIVE_PATH bin_to_lib ${CMAKE_INSTALL_FULL_BINDIR} ${CMAKE_INSTALL_FULL_LIBDIR})
  set(CMAKE_INSTALL_RPATH "$ORIGIN/${bin_to_lib}")

  # The build tree's own path would end in padding, which makes the loader search the current directory.
  if(bin_to_lib STREQUAL "../lib" AND NOT CMAKE_CONFIGURATION_TYPES)
    set(CMAKE_BUILD_WITH_INSTALL_RPATH ON)
  endif()
endif()

if(LAMINA_PROGRAMS)
  add_subdirectory(tools)
  add_subdirectory(service)
  add_subdirectory(docs)
endif()
if(LAMINA_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()
