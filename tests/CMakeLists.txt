set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)

if(CORRAL_FUZZ)
    add_subdirectory(fuzz)
else()
    add_subdirectory(programs)
    add_subdirectory(unit)
endif()
