add_library(test_support OBJECT support.c doubles.c jpeg_check.c)
target_link_libraries(test_support PUBLIC feedline_objects dependency::cmocka)

# The video module is looked for beside the code that loads it.
file(CREATE_LINK ../../libfeedline_video.so ${CMAKE_CURRENT_BINARY_DIR}/libfeedline_video.so SYMBOLIC)

file(GLOB tests CONFIGURE_DEPENDS test_*.c)
foreach(source ${tests})
  get_filename_component(name ${source} NAME_WE)
  add_executable(${name} ${source})
  target_link_libraries(${name} PRIVATE test_support feedline_objects)
  add_test(NAME ${name} COMMAND ${name})
  set_tests_properties(${name} PROPERTIES TIMEOUT 300 SKIP_RETURN_CODE 77
                       ENVIRONMENT FEEDLINE_CACHE_DIR=${PROJECT_BINARY_DIR}/cache)
endforeach()

if(FEEDLINE_SANITIZE MATCHES fuzzer)
  add_executable(fuzz_jpeg fuzz_jpeg.c)
  target_link_libraries(fuzz_jpeg PRIVATE test_support feedline_objects)
  target_link_options(fuzz_jpeg PRIVATE -fsanitize=fuzzer)
endif()
