# The modules that call FFmpeg and libavif. See src/base/modules.h.
#
# By default there is one of each, for the release that is installed. CMAKE_PREFIX_PATH chooses
# among several. If FEEDLINE_RELEASES names a folder, there is a module for each of the prefixes
# ffmpeg-* and libavif-* in it.

set(modules "")
add_custom_target(feedline_video)
add_custom_target(feedline_avif)
add_dependencies(feedline_objects feedline_video feedline_avif)

# The arguments after `include_folder` are the libraries to link.
function(add_module name release source_folder include_folder)
  set(target feedline_${name}_${release})
  file(GLOB sources CONFIGURE_DEPENDS ${source_folder}/*.c)
  add_library(${target} MODULE ${sources} src/base/error.c)
  target_include_directories(${target} PRIVATE include src)
  target_include_directories(${target} SYSTEM PRIVATE ${include_folder})
  target_link_libraries(${target} PRIVATE ${ARGN})
  if(NOT FEEDLINE_RELEASES)
    set_target_properties(${target} PROPERTIES INSTALL_RPATH_USE_LINK_PATH ON)
  endif()
  add_dependencies(feedline_${name} ${target})
  set(modules ${modules} ${target} PARENT_SCOPE)
endfunction()

# Sets `out` to the number in a shared library's name, which is 16 for libavif.so.16. Sets it to 0
# if there is no such library.
function(read_abi_version library out)
  file(REAL_PATH ${library} file)
  if(file MATCHES "\\.so\\.([0-9]+)[.0-9]*$")
    set(${out} ${CMAKE_MATCH_1} PARENT_SCOPE)
  else()
    set(${out} 0 PARENT_SCOPE)
  endif()
endfunction()

macro(add_avif_module include_folder library)
  read_abi_version(${library} release)
  add_module(avif ${release} src/image/avif/libavif ${include_folder} ${library})
endmacro()

macro(add_video_module include_folder avformat)
  read_abi_version(${avformat} release)
  math(EXPR release "${release} - 54") # FFmpeg 5 has libavformat 59, and both count on from there.
  if(release GREATER_EQUAL 5)
    get_filename_component(folder ${avformat} DIRECTORY)
    add_module(video ${release} src/video/ffmpeg ${include_folder} ${avformat}
               ${folder}/libavcodec.so ${folder}/libswscale.so ${folder}/libavutil.so)
  endif()
endmacro()

if(FEEDLINE_RELEASES)
  file(GLOB prefixes ${FEEDLINE_RELEASES}/libavif-*)
  foreach(prefix ${prefixes})
    add_avif_module(${prefix}/include ${prefix}/lib/libavif.so)
  endforeach()
  file(GLOB prefixes ${FEEDLINE_RELEASES}/ffmpeg-*)
  foreach(prefix ${prefixes})
    add_video_module(${prefix}/include ${prefix}/lib/libavformat.so)
  endforeach()
else()
  add_avif_module(${avif_INCLUDE_DIR} ${avif_LIBRARY})
  find_path(ffmpeg_INCLUDE_DIR libavformat/avformat.h PATH_SUFFIXES ffmpeg)
  find_library(avformat_LIBRARY avformat)
  find_library(swscale_LIBRARY swscale)
  if(FEEDLINE_VIDEO AND ffmpeg_INCLUDE_DIR AND avformat_LIBRARY AND swscale_LIBRARY)
    add_video_module(${ffmpeg_INCLUDE_DIR} ${avformat_LIBRARY})
  endif()
endif()

if(NOT modules MATCHES video)
  message(NOTICE "Feedline is built without video, which needs FFmpeg 5 or later. On Debian or "
                 "Ubuntu:\n  sudo apt-get install libavformat-dev libswscale-dev")
endif()
