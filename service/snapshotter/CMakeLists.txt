pkg_check_modules(SNAPSHOTTER REQUIRED IMPORTED_TARGET libnghttp2 libpcre2-8 libprotobuf-c)
find_program(LAMINA_PROTOC protoc-c REQUIRED)

add_custom_command(OUTPUT snapshots.pb-c.c snapshots.pb-c.h
  COMMAND ${LAMINA_PROTOC} --c_out=. --proto_path=${CMAKE_CURRENT_SOURCE_DIR} snapshots.proto
  DEPENDS snapshots.proto)

# A library, so that fuzz targets can link its parsers.
file(GLOB sources CONFIGURE_DEPENDS *.c)
add_library(lamina-snapshotter STATIC ${sources} snapshots.pb-c.c)
target_include_directories(lamina-snapshotter SYSTEM PUBLIC ${CMAKE_CURRENT_BINARY_DIR})
target_link_libraries(lamina-snapshotter PUBLIC lamina-service-base PkgConfig::SNAPSHOTTER)
target_link_libraries(laminad PRIVATE lamina-snapshotter)

install(FILES lamina-snapshotter.socket DESTINATION ${LAMINA_UNIT_DIR})
