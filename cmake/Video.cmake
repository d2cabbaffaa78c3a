# The video module, where FFmpeg's headers are installed. CMAKE_PREFIX_PATH chooses among several.

find_path(ffmpeg_INCLUDE_DIR libavformat/version_major.h PATH_SUFFIXES ffmpeg) # since 5.1
set(ffmpeg_libraries "")
foreach(name avformat avcodec swscale avutil)
  find_library(${name}_LIBRARY ${name})
  list(APPEND ffmpeg_libraries ${${name}_LIBRARY})
endforeach()

if(NOT FEEDLINE_VIDEO OR NOT ffmpeg_INCLUDE_DIR OR ffmpeg_libraries MATCHES NOTFOUND)
  message(NOTICE "Feedline is built without video, which needs FFmpeg 5.1 or later. On Debian or "
                 "Ubuntu:\n  sudo apt-get install libavformat-dev libswscale-dev")
  return()
endif()

file(GLOB video_sources CONFIGURE_DEPENDS src/video/ffmpeg/*.c)
add_library(feedline_video MODULE ${video_sources} src/base/error.c)
target_include_directories(feedline_video PRIVATE include src)
target_include_directories(feedline_video SYSTEM PRIVATE ${ffmpeg_INCLUDE_DIR})
target_link_libraries(feedline_video PRIVATE ${ffmpeg_libraries})
set_target_properties(feedline_video PROPERTIES INSTALL_RPATH_USE_LINK_PATH ON)
add_dependencies(feedline_objects feedline_video)

# FFmpeg 5 has libavformat 59, and both count on from there.
file(STRINGS ${ffmpeg_INCLUDE_DIR}/libavformat/version_major.h major_line
     REGEX "^#define LIBAVFORMAT_VERSION_MAJOR")
string(REGEX MATCH "[0-9]+" major "${major_line}")
math(EXPR ffmpeg_release "${major} - 54")
set_source_files_properties(src/video/module.c PROPERTIES COMPILE_DEFINITIONS
                            FL_FFMPEG_RELEASE="${ffmpeg_release}")
