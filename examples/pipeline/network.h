/* A plain net as another tool made it, before a task says what its numbers mean:
 *
 *     x = clip((input - mean) * scale, -input_limit, input_limit)
 *     y = the dense layers of x, with the activation between them, and tanh after if it squashes
 *     output = clip(gain * y + offset, low, high) */
#ifndef PIPELINE_NETWORK_H
#define PIPELINE_NETWORK_H

#include <stdbool.h>

#include "upn.h"

/* A limit is infinite if there is none. */
typedef struct {
    double gain, offset, low, high;
} network_output;

/* It is one allocation, for free(). */
typedef struct {
    upn_mlp shape;
    upn_activation activation;
    bool squashes;
    double input_limit, mean[UPN_MAX_WIDTH], scale[UPN_MAX_WIDTH]; /* each scale is above 0 */
    network_output outputs[UPN_MAX_WIDTH];
    float layers[]; /* each is weight[out, in] and then bias[out] */
} network;

#endif
