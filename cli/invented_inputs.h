/* The inputs that `bench` uses when it is given none. */
#ifndef CLI_INVENTED_INPUTS_H
#define CLI_INVENTED_INPUTS_H

#include "cli/session.h"

/* Fills s->inputs and sets their shapes. An open size is the one that the options give a bundle, or else the largest
 * with which a trial run succeeds. */
tenon_status invent_inputs(session *s, const tenon_options *options, tenon_error *error);

#endif
