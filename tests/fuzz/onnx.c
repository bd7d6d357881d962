/* A libFuzzer target for the ONNX reader. A net that it accepts must make a policy that can act. */
#include <stdlib.h>

#include "onnx/onnx.h"
#include "pipeline/import.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static const float obs[UPN_MAX_WIDTH];
    static const double theta[UPN_MAX_WIDTH];
    float action[UPN_MAX_WIDTH];
    onnx_contents found;
    fault why = {0};

    // Any second file of weights is looked for among the seeds.
    bool is_read = onnx_parse(data, size, "corpus/net.onnx", NULL, &found, &why);
    if (is_read != (found.net || found.policy) || is_read == (*why.message != 0))
        abort();
    if (found.net)
        found.policy = import_as_it_is(found.net, 0, 0, "", &why);
    if (found.policy && upn_act(found.policy, obs, theta, action) < 0)
        abort();
    upn_policy_destroy(found.policy);
    free(found.net);
    return 0;
}
