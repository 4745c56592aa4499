file(GLOB sources CONFIGURE_DEPENDS cli/*.c)
add_executable(corral ${sources})
target_link_libraries(corral PRIVATE corral-session)
set_target_properties(corral PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)

install(TARGETS corral)
