# Stops with one message that names every Debian package which the compiler needs and this machine lacks.
include(CheckLanguage)

function(tenon_require_packages)
  # Each package, and its pkg-config module; any of several will do.
  set(libraries
      libprotobuf-c-dev=libprotobuf-c libhdf5-dev=hdf5-serial,hdf5 libjson-c-dev=json-c libarchive-dev=libarchive
      zlib1g-dev=zlib libjpeg-dev=libjpeg libpng-dev=libpng libexif-dev=libexif libzstd-dev=libzstd
      libsodium-dev=libsodium libwebp-dev=libwebpdemux libtiff-dev=libtiff-4 libsndfile1-dev=sndfile
      libfontconfig-dev=fontconfig libfreetype-dev=freetype2)
  set(missing)

  if(NOT DEFINED CMAKE_C_COMPILER)
    check_language(C)
    if(NOT CMAKE_C_COMPILER)
      list(APPEND missing gcc libc6-dev)
    endif()
    unset(CMAKE_C_COMPILER CACHE) # the answer would outlast an installation, and drops the arguments in $CC
  endif()
  find_program(PROTOC_C protoc-c)
  if(NOT PROTOC_C)
    list(APPEND missing protobuf-c-compiler)
  endif()
  find_package(PkgConfig QUIET)
  if(NOT PKG_CONFIG_FOUND) # then no library is found either
    list(APPEND missing pkg-config)
  endif()
  foreach(library IN LISTS libraries)
    string(REGEX REPLACE "[=,]" ";" modules ${library})
    list(POP_FRONT modules package)
    if(PKG_CONFIG_FOUND)
      pkg_search_module(${package} QUIET ${modules})
    endif()
    if(NOT ${package}_FOUND)
      list(APPEND missing ${package})
    endif()
  endforeach()

  if(missing)
    list(JOIN missing " " missing)
    # CMake does not wrap an indented line.
    message(FATAL_ERROR "Tenon needs packages that are missing. On Debian or Ubuntu, run as root:\n"
                        "  apt-get install ${missing}")
  endif()
endfunction()

tenon_require_packages()
