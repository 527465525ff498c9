# All but liblz4 are loaded when first needed, so only their headers are used here.
pkg_check_modules(LZ4 REQUIRED IMPORTED_TARGET liblz4)
pkg_check_modules(LAZY REQUIRED dbus-1 ext2fs jansson libarchive libcrypto libcurl libisal libzstd)

file(GLOB sources CONFIGURE_DEPENDS */*.c)
add_library(lamina-client OBJECT ${sources})
target_include_directories(lamina-client PUBLIC . include)
target_include_directories(lamina-client SYSTEM PUBLIC ${LAZY_INCLUDE_DIRS})
target_link_libraries(lamina-client PUBLIC lamina-shm PkgConfig::LZ4 ${CMAKE_DL_LIBS})

add_library(lamina SHARED)
add_library(Lamina::lamina ALIAS lamina)
target_link_libraries(lamina PRIVATE lamina-client lamina-shm)
target_include_directories(lamina INTERFACE
  $<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}/include> $<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>)
target_link_options(lamina PRIVATE LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/liblamina.sym)
set_target_properties(lamina PROPERTIES
  VERSION ${PROJECT_VERSION} SOVERSION 1 LINK_DEPENDS ${CMAKE_CURRENT_SOURCE_DIR}/liblamina.sym)

# For unit tests, which reach past the public header.
add_library(lamina-internal STATIC EXCLUDE_FROM_ALL)
target_link_libraries(lamina-internal PUBLIC lamina-client lamina-shm)

file(RELATIVE_PATH pc_to_prefix ${CMAKE_INSTALL_FULL_LIBDIR}/pkgconfig ${CMAKE_INSTALL_PREFIX})
string(REGEX REPLACE "/$" "" pc_to_prefix ${pc_to_prefix})
configure_file(lamina.pc.in lamina.pc @ONLY)

install(TARGETS lamina EXPORT Lamina)
install(DIRECTORY include/ TYPE INCLUDE)
install(FILES ${CMAKE_CURRENT_BINARY_DIR}/lamina.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig)
