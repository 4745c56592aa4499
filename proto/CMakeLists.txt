find_program(PROTOC_C protoc-c REQUIRED)

set(released corral/audit.proto corral/backup.proto corral/data.proto
    corral/policy.proto corral/protocol.proto corral/records.proto
    corral/secrets.proto corral/store.proto corral/terminal.proto corral/undo.proto)
set(schemas ${released} corral/aide.proto corral/ferry.proto)
list(TRANSFORM schemas REPLACE "\\.proto$" ".pb-c.c" OUTPUT_VARIABLE sources)
list(TRANSFORM schemas REPLACE "\\.proto$" ".pb-c.h" OUTPUT_VARIABLE headers)

add_custom_command(
    OUTPUT ${sources} ${headers}
    COMMAND ${PROTOC_C} --c_out=${CMAKE_CURRENT_BINARY_DIR} ${schemas}
    WORKING_DIRECTORY ${CMAKE_CURRENT_SOURCE_DIR}
    DEPENDS ${schemas})

add_library(corral-proto STATIC ${sources})
target_include_directories(corral-proto SYSTEM PUBLIC ${CMAKE_CURRENT_BINARY_DIR})
target_link_libraries(corral-proto PUBLIC External::protobuf-c)

install(FILES ${released} DESTINATION ${CMAKE_INSTALL_DATADIR}/corral/proto/corral)
