/* The shared library starts the child as a program of its own, because its host may not survive a fork: OpenBLAS's
 * fork handler hangs while another thread multiplies matrices, and a child inherits the locks that other threads held.
 */
#define _GNU_SOURCE /* NOLINT: the C library's switch for dladdr and memfd_create */

#include "compiler/import/keras/hdf5_child.h"

#include <dlfcn.h>
#include <errno.h>
#include <limits.h>
#include <signal.h>
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

static const char program_beside_library[] = "/" TN_HDF5_PROGRAM;

/* These give 0 or an errno. */

static int find_program(char path[PATH_MAX + sizeof program_beside_library])
{
    Dl_info library;

    if (!dladdr(program_beside_library, &library) || !realpath(library.dli_fname, path))
        return ENOENT;
    memcpy(strrchr(path, '/'), program_beside_library, sizeof program_beside_library);
    return 0;
}

static int write_all(int file, const uint8_t *data, size_t size)
{
    for (size_t done = 0; done < size;) {
        ssize_t written = write(file, data + done, size - done);
        if (written < 0 && errno != EINTR)
            return errno;
        done += written > 0 ? (size_t)written : 0;
    }
    return 0;
}

static int spawn(char *program, int file, int pipe, pid_t *child)
{
    char file_text[16], pipe_text[16];
    posix_spawn_file_actions_t actions;
    posix_spawnattr_t attributes;
    sigset_t all;

    (void)snprintf(file_text, sizeof file_text, "%d", file);
    (void)snprintf(pipe_text, sizeof pipe_text, "%d", pipe);
    sigfillset(&all);
    posix_spawnattr_init(&attributes);
    posix_spawnattr_setsigmask(&attributes, &all);
    posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSIGMASK);
    posix_spawn_file_actions_init(&actions);
    int fault = posix_spawn_file_actions_adddup2(&actions, file, file); /* onto itself, it stays open across exec */
    if (!fault)
        fault = posix_spawn_file_actions_adddup2(&actions, pipe, pipe);
    if (!fault)
        fault = posix_spawn(child, program, &actions, &attributes, (char *[]){program, file_text, pipe_text, NULL},
                            environ);
    posix_spawn_file_actions_destroy(&actions);
    posix_spawnattr_destroy(&attributes);
    return fault;
}

pid_t tn_hdf5_start_child(const uint8_t *data, size_t size, const int ends[2])
{
    char program[PATH_MAX + sizeof program_beside_library];
    pid_t child = -1;
    int file = memfd_create("hdf5", MFD_CLOEXEC);

    if (file < 0)
        return -1;
    int fault = find_program(program);
    if (!fault)
        fault = write_all(file, data, size);
    if (!fault)
        fault = spawn(program, file, ends[1], &child);
    close(file);
    errno = fault;
    return fault ? -1 : child;
}
