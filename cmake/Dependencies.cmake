# Makes a dependency::NAME target of each library, or stops with one line that installs all that
# are missing.

find_package(Threads REQUIRED)
set(missing_packages "")

macro(require_library name header debian_package)
  find_path(${name}_INCLUDE_DIR ${header})
  find_library(${name}_LIBRARY ${name})
  if(${name}_INCLUDE_DIR AND ${name}_LIBRARY)
    add_library(dependency::${name} UNKNOWN IMPORTED GLOBAL)
    set_target_properties(dependency::${name} PROPERTIES IMPORTED_LOCATION ${${name}_LIBRARY}
                          INTERFACE_INCLUDE_DIRECTORIES ${${name}_INCLUDE_DIR})
  else()
    list(APPEND missing_packages ${debian_package})
  endif()
endmacro()

macro(require_header name header debian_package)
  find_path(${name}_INCLUDE_DIR ${header})
  if(NOT ${name}_INCLUDE_DIR)
    list(APPEND missing_packages ${debian_package})
  endif()
endmacro()

require_library(jpeg jpeglib.h libjpeg-dev)
require_library(png png.h libpng-dev)
require_library(webp webp/decode.h libwebp-dev)
require_library(webpdemux webp/demux.h libwebp-dev)
require_library(jansson jansson.h libjansson-dev)
require_library(xxhash xxhash.h libxxhash-dev)
require_library(z zlib.h zlib1g-dev)
require_library(deflate libdeflate.h libdeflate-dev)
require_library(zstd zstd.h libzstd-dev)
require_library(snappy snappy-c.h libsnappy-dev)
require_library(lz4 lz4.h liblz4-dev)
require_library(brotlidec brotli/decode.h libbrotli-dev)
require_library(expat expat.h libexpat1-dev)
require_library(md sha2.h libmd-dev)
require_library(simdjson simdjson.h libsimdjson-dev)
require_library(gif gif_lib.h libgif-dev)
require_header(fast_float fast_float/fast_float.h libfast-float-dev)
# These three are not linked. Each is loaded when it is first needed.
require_header(curl curl/curl.h libcurl4-openssl-dev)
require_header(tiff tiffio.h libtiff-dev)
require_library(avif avif/avif.h libavif-dev)
if(FEEDLINE_TESTS)
  require_library(cmocka cmocka.h libcmocka-dev)
endif()

if(SKBUILD)
  find_package(Python 3.11 COMPONENTS Interpreter Development.SABIModule)
  if(NOT Python_Development.SABIModule_FOUND)
    list(APPEND missing_packages python3-dev)
  endif()
endif()

if(missing_packages)
  list(REMOVE_DUPLICATES missing_packages)
  list(JOIN missing_packages " " missing_line)
  # The indent keeps CMake from wrapping the command.
  message(FATAL_ERROR "Feedline needs libraries that are not installed. On Debian or Ubuntu:\n"
                      "  sudo apt-get install ${missing_line}\n")
endif()
