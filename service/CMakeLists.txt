pkg_check_modules(SYSTEMD REQUIRED IMPORTED_TARGET libsystemd>=247)

# What the bus side and the snapshotter share.
set(shared listener.c log.c thread-pool.c)
add_library(lamina-service-base STATIC ${shared})
target_include_directories(lamina-service-base PUBLIC .)
target_link_libraries(lamina-service-base PUBLIC lamina lamina-common PkgConfig::SYSTEMD Threads::Threads)

file(GLOB sources RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} CONFIGURE_DEPENDS *.c bus/*.c)
list(REMOVE_ITEM sources ${shared})
add_executable(laminad ${sources})
target_link_libraries(laminad PRIVATE lamina-service-base)
install(TARGETS laminad)

add_executable(service-load EXCLUDE_FROM_ALL ${PROJECT_SOURCE_DIR}/tools/bench/service/load.c)
target_link_libraries(service-load PRIVATE lamina PkgConfig::SYSTEMD Threads::Threads)
add_executable(service-careless EXCLUDE_FROM_ALL ${PROJECT_SOURCE_DIR}/tools/bench/service/careless.c)
target_link_libraries(service-careless PRIVATE lamina PkgConfig::SYSTEMD)

# Under /usr and /usr/local, systemd and the bus look in these places by themselves.
set(LAMINA_UNIT_DIR lib/systemd/system CACHE STRING "Where systemd's system units go")

add_subdirectory(snapshotter)

foreach(template laminad.service org.lamina.Registry1.service)
  configure_file(data/${template}.in ${template} @ONLY)
endforeach()
install(FILES ${CMAKE_CURRENT_BINARY_DIR}/laminad.service DESTINATION ${LAMINA_UNIT_DIR})
install(FILES ${CMAKE_CURRENT_BINARY_DIR}/org.lamina.Registry1.service
  DESTINATION ${CMAKE_INSTALL_DATADIR}/dbus-1/system-services)
install(FILES data/org.lamina.Registry1.conf DESTINATION ${CMAKE_INSTALL_DATADIR}/dbus-1/system.d)
install(FILES data/org.lamina.registry1.policy DESTINATION ${CMAKE_INSTALL_DATADIR}/polkit-1/actions)
