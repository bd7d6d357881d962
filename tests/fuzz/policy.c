/* A libFuzzer target for the policy reader. It tries each input as it is, then with its frame
 * repaired so as to get past the checksum, and acts with whatever opens. */
#define UPN_IMPLEMENTATION
#include "upn.h"

static void try_policy(const void *bytes, size_t size)
{
    static float obs[UPN_MAX_WIDTH], action[UPN_MAX_WIDTH];
    static double theta[UPN_MAX_WIDTH];
    const upn_policy *policy;
    upn_error error;
    if (upn_policy_view(bytes, size, &policy, &error) != UPN_OK)
        return;

    upn_policy_info info = upn_policy_describe(policy);
    obs[0] = 3e38f;
    upn_act(policy, obs, theta, action);
    if (strlen(info.environment) >= size || !upn__all_finite(action, (size_t)info.action_dim))
        abort();
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    void *bytes = memcpy(malloc(size), data, size);
    try_policy(bytes, size);
    if (size >= sizeof(upn__frame)) {
        upn__seal(bytes, &upn__policy_format, size);
        try_policy(bytes, size);
    }
    free(bytes);
    return 0;
}
