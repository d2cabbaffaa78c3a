add_library(test_support OBJECT support.c doubles.c jpeg_check.c)
target_link_libraries(test_support PUBLIC feedline_objects dependency::cmocka)
target_include_directories(test_support PUBLIC . ../fuzz)
target_compile_definitions(test_support PUBLIC SAMPLES="${PROJECT_SOURCE_DIR}/tests/samples/")

# A module is looked for beside the code that loads it.
foreach(module ${modules})
  file(CREATE_LINK ../../lib${module}.so ${CMAKE_CURRENT_BINARY_DIR}/lib${module}.so SYMBOLIC)
endforeach()

file(GLOB_RECURSE tests CONFIGURE_DEPENDS test_*.c)
foreach(source ${tests})
  get_filename_component(name ${source} NAME_WE)
  add_executable(${name} ${source})
  target_link_libraries(${name} PRIVATE test_support feedline_objects)
  add_test(NAME ${name} COMMAND ${name})
  set_tests_properties(${name} PROPERTIES TIMEOUT 300 SKIP_RETURN_CODE 77
                       ENVIRONMENT FEEDLINE_CACHE_DIR=${PROJECT_BINARY_DIR}/cache)
endforeach()

set(fallible malloc calloc realloc aligned_alloc strdup strndup mmap64 open64 pread64 pwrite64
    pthread_create)
list(TRANSFORM fallible PREPEND LINKER:--wrap=)
add_library(fault_jobs OBJECT faults/injection.c faults/jobs.c)
target_link_libraries(fault_jobs PRIVATE test_support feedline_objects)
target_link_options(fault_jobs INTERFACE ${fallible})
foreach(source ${tests})
  if(source MATCHES "/(test_faults_in_[a-z_]+)\\.c$")
    target_link_libraries(${CMAKE_MATCH_1} PRIVATE fault_jobs)
  endif()
endforeach()

target_link_options(test_retry PRIVATE LINKER:--wrap=clock_gettime,--wrap=nanosleep)
target_link_options(test_bundles PRIVATE LINKER:--wrap=clock_gettime,--wrap=pthread_mutex_lock)

set(fuzz_targets ../fuzz/targets.c ../fuzz/in_memory.c ../fuzz/images.c ../fuzz/files.c
    ../fuzz/saved.c ../fuzz/timeline.c)
target_sources(test_findings PRIVATE ${fuzz_targets})
if(FEEDLINE_SANITIZE MATCHES fuzzer)
  add_executable(fuzz ../fuzz/main.c ${fuzz_targets})
  target_compile_definitions(test_support PRIVATE FUZZING)
  target_link_libraries(fuzz PRIVATE test_support feedline_objects)
  target_link_options(fuzz PRIVATE -fsanitize=fuzzer)
endif()
