/* `run --draw`: a picture of each sample with its boxes or its mask. None takes its place until all are whole. */
#ifndef CLI_PICTURES_H
#define CLI_PICTURES_H

#include "cli/boxes.h"
#include "cli/session.h"

typedef struct pictures pictures;

/* tenon-run has no painter, and so needs none of its libraries. */
typedef struct painter {
    /* Free the result even after a failure. */
    tenon_status (*start)(const session *s, const labels *names, const char *folder, pictures **result,
                          tenon_error *error);
    tenon_status (*draw)(pictures *p, size_t sample, const scene *shown, tenon_error *error); /* from the last run */
    tenon_status (*commit)(pictures *p, tenon_error *error);
    void (*free)(pictures *p);
} painter;

extern const painter picture_painter;

#endif
