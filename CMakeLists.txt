cmake_minimum_required(VERSION 3.22)

file(STRINGS include/feedline.h version_line REGEX "^#define FL_VERSION ")
string(REGEX MATCH "[0-9]+\\.[0-9]+\\.[0-9]+" version "${version_line}")
project(feedline VERSION ${version} LANGUAGES C CXX DESCRIPTION "A training-data loader")

option(FEEDLINE_TESTS "Build the C tests, example and benchmark" OFF)
option(FEEDLINE_SIMD "Build the vector kernels beside the plain C ones" ON)
option(FEEDLINE_VIDEO "Build the video module if FFmpeg is installed" ON)
set(FEEDLINE_RELEASES "" CACHE PATH "A folder of releases of FFmpeg and libavif; see Modules.cmake")
set(FEEDLINE_SANITIZE "" CACHE STRING "A list for -fsanitize=, such as address,undefined")

if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "" FORCE)
endif()
set(CMAKE_C_STANDARD 11)
set(CMAKE_CXX_STANDARD 11)
set(CMAKE_C_VISIBILITY_PRESET hidden)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_VISIBILITY_INLINES_HIDDEN ON)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
if("$ENV{FEEDLINE_WARNINGS_AS_ERRORS}")
  set(CMAKE_COMPILE_WARNING_AS_ERROR ON)
endif()

include(GNUInstallDirs)
include(cmake/Dependencies.cmake)

# A fused multiply-add would round differently on the CPUs that have one.
add_compile_options(-ffp-contract=off -fno-math-errno -fno-trapping-math -Wall -Wextra -Wconversion -Wvla
                    -Wno-unused-parameter -Wno-missing-field-initializers)
add_compile_options($<IF:$<COMPILE_LANGUAGE:C>,-Wmissing-prototypes,-fno-exceptions>)
add_compile_options($<IF:$<C_COMPILER_ID:GNU>,-Wshadow=local,-Wshadow>)
add_compile_definitions(_GNU_SOURCE _FILE_OFFSET_BITS=64)
if(FEEDLINE_SANITIZE)
  add_compile_options(-fsanitize=${FEEDLINE_SANITIZE} -fno-sanitize-recover=all
                      -fno-omit-frame-pointer)
  # clang counts NULL + 0, which is how a loop over an empty array begins.
  add_compile_options($<$<C_COMPILER_ID:Clang>:-fno-sanitize=pointer-overflow>)
  add_link_options(-fsanitize=${FEEDLINE_SANITIZE})
  add_compile_definitions(FL_SANITIZED)
  if(FEEDLINE_SANITIZE MATCHES address)
    add_compile_definitions(FL_ADDRESS_SANITIZER)
  endif()
endif()

# Objects, so that the tests can reach what the shared library hides.
file(GLOB_RECURSE sources CONFIGURE_DEPENDS src/*.c src/*.cpp)
list(FILTER sources EXCLUDE REGEX "_(sse2|avx2|avx512|neon)\\.c$|src/video/ffmpeg/|src/image/avif/libavif/")
add_library(feedline_objects OBJECT ${sources})
set_source_files_properties(src/formats/json/tokens.cpp PROPERTIES COMPILE_OPTIONS -std=gnu++17)
target_include_directories(feedline_objects PUBLIC include src)
target_include_directories(feedline_objects SYSTEM PRIVATE ${curl_INCLUDE_DIR} ${tiff_INCLUDE_DIR}
                           ${fast_float_INCLUDE_DIR})
set(libraries jpeg png webp webpdemux gif jansson xxhash z deflate zstd snappy lz4 brotlidec expat md
    simdjson)
list(TRANSFORM libraries PREPEND dependency::)
target_link_libraries(feedline_objects PUBLIC ${libraries} Threads::Threads ${CMAKE_DL_LIBS} m)
if(FEEDLINE_SIMD AND CMAKE_SYSTEM_PROCESSOR MATCHES "^(x86_64|AMD64)$")
  file(GLOB_RECURSE sse2_sources CONFIGURE_DEPENDS src/kernels/*_sse2.c)
  file(GLOB_RECURSE avx2_sources CONFIGURE_DEPENDS src/kernels/*_avx2.c)
  file(GLOB_RECURSE avx512_sources CONFIGURE_DEPENDS src/kernels/*_avx512.c)
  target_sources(feedline_objects PRIVATE ${sse2_sources} ${avx2_sources} ${avx512_sources})
  set_source_files_properties(${avx2_sources} PROPERTIES COMPILE_OPTIONS
                              "-mavx2;-mf16c;-mbmi;-mbmi2;-mlzcnt;-mpopcnt;-mmovbe")
  set(avx512_options -mavx512f -mavx512bw -mavx512cd -mavx512dq -mavx512vl -mavx512vbmi -mavx512vbmi2
      -mbmi -mbmi2 -mpopcnt -mprefer-vector-width=512)
  set_source_files_properties(${avx512_sources} PROPERTIES COMPILE_OPTIONS "${avx512_options}")
  target_compile_definitions(feedline_objects PRIVATE FL_HAVE_AVX2)
elseif(FEEDLINE_SIMD AND CMAKE_SYSTEM_PROCESSOR MATCHES "^(aarch64|arm64)$")
  file(GLOB_RECURSE neon_sources CONFIGURE_DEPENDS src/kernels/*_neon.c)
  target_sources(feedline_objects PRIVATE ${neon_sources})
  target_compile_definitions(feedline_objects PRIVATE FL_HAVE_NEON)
endif()

include(cmake/Modules.cmake)

add_library(feedline SHARED)
target_link_libraries(feedline PRIVATE feedline_objects)
target_include_directories(feedline PUBLIC $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>
                           $<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>)
# A thread that is stuck in a read can outlive its loader, so the code must stay mapped.
target_link_options(feedline PRIVATE -Wl,-z,nodelete)
target_link_options(feedline PRIVATE -Wl,--version-script=${PROJECT_SOURCE_DIR}/cmake/exports.map)

file(GLOB cli_sources CONFIGURE_DEPENDS cli/*.c)
add_executable(feedline_cli ${cli_sources})
set_target_properties(feedline_cli PROPERTIES OUTPUT_NAME feedline)
target_link_libraries(feedline_cli PRIVATE feedline dependency::jansson dependency::png m)

if(SKBUILD)
  include(cmake/Wheel.cmake)
else()
  include(cmake/Install.cmake)
endif()

if(FEEDLINE_TESTS)
  add_executable(example_train examples/train.c)
  target_link_libraries(example_train PRIVATE feedline)
  add_executable(mix_order benchmarks/mixing/mix_order.c)
  target_link_libraries(mix_order PRIVATE feedline_objects)
  enable_testing()
  add_subdirectory(tests/c)
endif()
