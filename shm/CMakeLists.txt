pkg_check_modules(XXHASH REQUIRED libxxhash)

file(GLOB sources CONFIGURE_DEPENDS *.c)
add_library(lamina-shm OBJECT ${sources})
target_include_directories(lamina-shm PUBLIC ${PROJECT_SOURCE_DIR} ${XXHASH_INCLUDE_DIRS})
target_link_libraries(lamina-shm PUBLIC Threads::Threads)
