# libsubid is loaded when first needed, by a name that differs from one release of it to the next. Ubuntu 22.04
# has none, and its functions had other names before libsubid.so.4.
find_file(LAMINA_SUBID_HEADER shadow/subid.h)
if(LAMINA_SUBID_HEADER)
  file(STRINGS ${LAMINA_SUBID_HEADER} subid_major REGEX "define SUBID_ABI_MAJOR")
  string(REGEX MATCH "[0-9]+" subid_major "${subid_major}")
endif()
add_library(lamina-rootless INTERFACE)
if(subid_major GREATER_EQUAL 4)
  target_compile_definitions(lamina-rootless INTERFACE LAMINA_SUBID_SONAME="libsubid.so.${subid_major}")
else()
  message(STATUS "No libsubid.so.4 or later: subordinate ids will come from /etc/subuid and /etc/subgid alone")
endif()

# Only liblamina and libc are linked, so that a short command costs little more than starting a process.
file(GLOB_RECURSE sources CONFIGURE_DEPENDS laminactl/*.c)
add_executable(laminactl ${sources})
target_include_directories(laminactl PRIVATE laminactl)
target_link_libraries(laminactl PRIVATE lamina lamina-common lamina-rootless)

install(TARGETS laminactl)
install(FILES completion/laminactl.bash RENAME laminactl
  DESTINATION ${CMAKE_INSTALL_DATADIR}/bash-completion/completions)
# Debian's zsh looks in the first under /usr, and in the second under /usr/local.
if(CMAKE_INSTALL_PREFIX STREQUAL "/usr" AND EXISTS /etc/debian_version)
  install(FILES completion/_laminactl DESTINATION ${CMAKE_INSTALL_DATADIR}/zsh/vendor-completions)
else()
  install(FILES completion/_laminactl DESTINATION ${CMAKE_INSTALL_DATADIR}/zsh/site-functions)
endif()

# Not in /etc/apparmor.d: AppArmor 3 would fail on it, and to allow this is the administrator's choice.
set(profiles ${CMAKE_INSTALL_DATADIR}/apparmor/extra-profiles)
configure_file(laminactl/rootless/apparmor-profile.in apparmor-profile @ONLY)
install(FILES ${CMAKE_CURRENT_BINARY_DIR}/apparmor-profile RENAME laminactl DESTINATION ${profiles})
cmake_path(ABSOLUTE_PATH profiles BASE_DIRECTORY ${CMAKE_INSTALL_PREFIX})
target_compile_definitions(lamina-rootless INTERFACE APPARMOR_PROFILE="${profiles}/laminactl")

add_executable(stores-load EXCLUDE_FROM_ALL bench/stores/load.c)
target_link_libraries(stores-load PRIVATE lamina Threads::Threads)
add_executable(contention-client EXCLUDE_FROM_ALL bench/contention/client.c)
target_link_libraries(contention-client PRIVATE lamina)
add_executable(pull-relay EXCLUDE_FROM_ALL bench/pull/relay.c)
