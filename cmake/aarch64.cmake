# Cross-builds for 64-bit Arm Linux with Debian's gcc-aarch64-linux-gnu; ctest runs the tests under qemu-aarch64.
# The runtime needs nothing more. For the compiler or the tests, set CMAKE_SYSROOT to the absolute path of a folder that
# scripts/arm64-sysroot.sh has filled. QEMU_CPU in the environment chooses the emulated CPU.
set(CMAKE_SYSTEM_NAME Linux)
set(CMAKE_SYSTEM_PROCESSOR aarch64)
set(CMAKE_C_COMPILER aarch64-linux-gnu-gcc)

if(CMAKE_SYSROOT)
  set(arm_root ${CMAKE_SYSROOT})
else()
  set(arm_root /usr/aarch64-linux-gnu)
endif()
set(CMAKE_CROSSCOMPILING_EMULATOR qemu-aarch64 -L ${arm_root})

# Programs, such as protoc-c, are the host's; headers and libraries never are.
set(CMAKE_FIND_ROOT_PATH ${arm_root})
set(CMAKE_FIND_ROOT_PATH_MODE_PROGRAM NEVER)
set(CMAKE_FIND_ROOT_PATH_MODE_LIBRARY ONLY)
set(CMAKE_FIND_ROOT_PATH_MODE_INCLUDE ONLY)
set(ENV{PKG_CONFIG_LIBDIR} ${arm_root}/usr/lib/aarch64-linux-gnu/pkgconfig:${arm_root}/usr/share/pkgconfig)
set(ENV{PKG_CONFIG_SYSROOT_DIR} ${arm_root})
