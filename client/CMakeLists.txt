# All but liblz4 are loaded when first needed, so only their headers are used here.
pkg_check_modules(LAMINA_LZ4 REQUIRED IMPORTED_TARGET liblz4)
pkg_check_modules(LAMINA_LAZY REQUIRED dbus-1 ext2fs jansson libcrypto libcurl libisal liblzma libzstd)
find_path(LAMINA_BZIP2_INCLUDE_DIR bzlib.h REQUIRED)

# Compiled into both programs too.
file(GLOB common CONFIGURE_DEPENDS common/*.c)
add_library(lamina-common STATIC ${common})
target_include_directories(lamina-common PUBLIC .)
target_include_directories(lamina-common SYSTEM PUBLIC ${LAMINA_LAZY_INCLUDE_DIRS})
target_link_libraries(lamina-common PUBLIC Threads::Threads ${CMAKE_DL_LIBS})

file(GLOB sources CONFIGURE_DEPENDS */*.c)
list(REMOVE_ITEM sources ${common})
add_library(lamina-client OBJECT ${sources})
target_include_directories(lamina-client PUBLIC include)
target_include_directories(lamina-client SYSTEM PUBLIC ${LAMINA_BZIP2_INCLUDE_DIR})
target_link_libraries(lamina-client PUBLIC lamina-common lamina-shm PkgConfig::LAMINA_LZ4)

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

install(TARGETS lamina EXPORT Lamina)
install(DIRECTORY include/ TYPE INCLUDE)

# The file finds its prefix by itself, so the tree may move. Only a literal /usr makes pkg-config leave out
# the system's own directories.
if(CMAKE_INSTALL_PREFIX STREQUAL "/usr")
  set(pc_prefix /usr)
else()
  cmake_path(RELATIVE_PATH CMAKE_INSTALL_PREFIX BASE_DIRECTORY ${CMAKE_INSTALL_FULL_LIBDIR}/pkgconfig
    OUTPUT_VARIABLE pc_prefix)
  set(pc_prefix "\${pcfiledir}/${pc_prefix}")
endif()
cmake_path(APPEND pc_libdir "\${prefix}" ${CMAKE_INSTALL_LIBDIR})
cmake_path(APPEND pc_includedir "\${prefix}" ${CMAKE_INSTALL_INCLUDEDIR})
configure_file(lamina.pc.in lamina.pc @ONLY)
install(FILES ${CMAKE_CURRENT_BINARY_DIR}/lamina.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig)

# The library shows its users no dependency, so the exported target is the whole package.
include(CMakePackageConfigHelpers)
set(package_dir ${CMAKE_INSTALL_LIBDIR}/cmake/Lamina)
write_basic_package_version_file(LaminaConfigVersion.cmake COMPATIBILITY AnyNewerVersion)
install(EXPORT Lamina NAMESPACE Lamina:: FILE LaminaConfig.cmake DESTINATION ${package_dir})
install(FILES ${CMAKE_CURRENT_BINARY_DIR}/LaminaConfigVersion.cmake DESTINATION ${package_dir})
