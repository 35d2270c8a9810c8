/* The command starts the child by forking, so that it needs no other file. That is safe only because it has no other
 * thread while it imports a model. */
#include "compiler/import/keras/hdf5_child.h"

#include <signal.h>
#include <unistd.h>

pid_t tn_hdf5_start_child(const uint8_t *data, size_t size, const int ends[2])
{
    sigset_t all, callers;

    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &callers);
    pid_t child = fork();
    if (child == 0) {
        close(ends[0]);
        tn_hdf5_send_file(data, size, ends[1]);
        _exit(0);
    }
    pthread_sigmask(SIG_SETMASK, &callers, NULL);
    return child;
}
