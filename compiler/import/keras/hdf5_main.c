/* The program that hdf5_spawn.c starts. Its arguments are two descriptors: the HDF5 file's, and the pipe's. */
#include "compiler/import/keras/hdf5_child.h"

#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

int main(int argc, char **argv)
{
    if (argc != 3)
        return EXIT_FAILURE;
    int file = (int)strtol(argv[1], NULL, 10), pipe = (int)strtol(argv[2], NULL, 10);
    size_t size = (size_t)lseek(file, 0, SEEK_END);
    const uint8_t *data = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE, file, 0);
    if (data == MAP_FAILED)
        return EXIT_FAILURE;
    tn_hdf5_send_file(data, size, pipe);
    _exit(EXIT_SUCCESS); /* HDF5's exit handler would walk through whatever a damaged file has left */
}
