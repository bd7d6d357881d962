/* CPU seconds for one action of an exported header, and of upn_act, as JSON: act POLICY
 *
 * commands.py exports the policy as policy.h, and compiles this with it. */
#include "policy.h"
#include "timing.h"
#include "upn.h"

#define SECONDS 0.2
#define CALLS 100 /* between looks at the clock */

/* Of upn_act, or with no policy of the header. Each action feeds the next observation, so that calls
 * cannot overlap. */
static double time_calls(const upn_policy *policy)
{
    float obs[POLICY_OBSERVATIONS] = {0}, action[POLICY_CONTROLS];
    double start = read_clock(CLOCK_PROCESS_CPUTIME_ID), seconds = 0, calls = 0;
    for (; seconds < SECONDS; calls += CALLS) {
        for (int i = 0; i < CALLS; i++) {
            if (policy)
                upn_act(policy, obs, (double[POLICY_PARAMETERS]){0}, action);
            else
                policy_act_unit(obs, policy_theta_low, action);
            obs[0] = action[0];
        }
        seconds = read_clock(CLOCK_PROCESS_CPUTIME_ID) - start;
    }
    return seconds / calls;
}

int main(int argc, char **argv)
{
    upn_policy *policy;
    upn_error error;
    MUST(upn_policy_load(argc == 2 ? argv[1] : NULL, &policy, &error), error);
    printf("{\"header\": %.4g, \"upn_act\": %.4g}\n", time_calls(NULL), time_calls(policy));
    return 0;
}
