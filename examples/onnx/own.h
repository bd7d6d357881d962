/* How `upn import` knows a file that `upn export` wrote, and finds the net in it. */
#ifndef ONNX_OWN_H
#define ONNX_OWN_H

#include "onnx.pb-c.h"
#include "onnx/scratch.h"

/* The net lies between these two values, and only its constants' names start as theirs do. */
#define OWN_NET "net."
#define OWN_INPUT OWN_NET "input"
#define OWN_OUTPUT OWN_NET "action"

/* The metadata under this key is {"format", "obs_dim", "theta_dim", "steps", "graph", "record"}. */
#define OWN_KEY "simprior"
#define OWN_FORMAT 1

/* That "graph": a hash of all but the net's constants, to show that the record still describes it. */
const char *own_hash(scratch *s, const Onnx__GraphProto *graph);

#endif
