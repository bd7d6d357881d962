/* A fitted world as MJCF: plain MuJoCo must move the exported model as the simulator moves that world. */
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include <mujoco/mujoco.h>

#include "check.h"
#include "common/file.h"
#include "pipeline/mjcf.h"
#include "pipeline/simulator.h"

#define COUNT(array) ((int)(sizeof(array) / sizeof *(array)))
#define STEPS 25

// Its masses come from geoms and are rescaled, its foot is a mesh, and its floor has no name.
#define SKATER                                                                                     \
    "<mujoco><compiler angle='degree' settotalmass='6' inertiafromgeom='true' meshdir='parts'/>"   \
    "<option timestep='0.004'/><asset><mesh name='foot' file='foot.obj'/></asset>"                 \
    "<default><joint damping='0.3' armature='0.01'/><geom friction='1.5'/></default>"              \
    "<worldbody><geom type='plane' size='0 0 1'/>"                                                 \
    " <body name='a&amp;&quot;b--' pos='0 0 0.1'><freejoint/><geom name='sled' size='0.1'/>"       \
    "  <body pos='0.2 0 0' euler='0 20 0'><joint name='hip' axis='0 1 0'/>"                        \
    "   <geom type='capsule' fromto='0 0 0 0.2 0 0' size='0.02'/><body name='empty'/>"             \
    "   <body name='shin' pos='0.2 0 0.1'><joint name='knee' axis='0 0 1'/>"                       \
    "    <geom type='mesh' mesh='foot'/></body></body></body></worldbody>"                         \
    "<tendon><fixed name='cord'><joint joint='knee' coef='1'/></fixed></tendon>"                   \
    "<actuator><position name='servo' joint='hip' kp='8' ctrllimited='true' ctrlrange='-1 1'/>"    \
    " <motor name='motor' joint='knee' ctrllimited='true' ctrlrange='-1 1'/></actuator>"           \
    "<keyframe><key qpos='0 0 0.1 1 0 0 0 0 0' qvel='1 0 0 0 0 0 0 0'/></keyframe></mujoco>"
#define FOOT "v 0 0 0\nv 0.1 0 0\nv 0 0.1 0\nv 0 0 0.1\nf 1 3 2\nf 1 2 4\nf 1 4 3\nf 2 3 4\n"
#define MUSCLE                                                                                     \
    "<mujoco><worldbody><body name='bar'><joint name='pin' axis='0 1 0'/>"                         \
    "<geom pos='0.2 0 0' size='0.05'/></body></worldbody><actuator><muscle joint='pin' "           \
    "lengthrange='-2 2' scale='50' ctrllimited='true' ctrlrange='0 1'/></actuator></mujoco>"
#define URDF                                                                                       \
    "<robot name='r'><link name='base'/><link name='bar'><inertial><origin xyz='0.2 0 0'/>"        \
    "<mass value='1'/><inertia ixx='.01' iyy='.01' izz='.01' ixy='0' ixz='0' iyz='0'/></inertial>" \
    "</link><joint name='pin' type='continuous'><parent link='base'/><child link='bar'/>"          \
    "<axis xyz='0 1 0'/><limit effort='3' velocity='9'/></joint></robot>"

static char folder[] = "/tmp/test_mjcf.XXXXXX", own_path[PATH_MAX];
static fault why;
static task fit;
static json_t *lost;

static void save_text(const char *path, const char *text)
{
    assert_true(file_save(path, text, strlen(text), &why));
}

static void use_model(const char *name)
{
    snprintf(own_path, sizeof own_path, "%s/%s", folder, name);
    fit.config = envs_default_config();
    fit.config.path = own_path;
    fit.config.frame_skip = 4;
    fit.config.keyframe = strcmp(name, "skater.xml") == 0 ? 0 : -1;
}

// Gives the task one world, in which each parameter and then each effect has the value of its `lo`.
static void use_world(const envs_param *params, int count)
{
    static double values[32];
    for (int i = 0; i < count; i++)
        values[i] = params[i].lo;
    fit.config.worlds = (envs_worlds){1, count, params, values};
}

static bool export(const char *path)
{
    json_array_clear(lost);
    return mjcf_save(&fit, path, lost, &why);
}

// The largest gap between the positions in the task's world and in a file's model, under one drive.
static double gap_to(const char *path)
{
    char error[1000];
    mjModel *model = mj_loadXML(path, NULL, error, sizeof error);
    if (!model)
        fail_msg("%s", error);
    mjData *data = mj_makeData(model);
    envs_task *simulator = simulator_create(&fit.config, &why);
    simprior_env env = envs_episodic(simulator);
    void *robot = env.open(env.user);
    float obs[UPN_MAX_WIDTH], action[UPN_MAX_WIDTH], reward;
    env.reset(robot, (double[ENVS_MAX_PARAMS]){0}, 0, obs);
    mj_resetDataKeyframe(model, data, fit.config.keyframe);
    mju_copy(data->qpos, envs_data(robot)->qpos, (int)model->nq);
    mju_copy(data->qvel, envs_data(robot)->qvel, (int)model->nv);

    double gap = 0;
    for (int step = 0; step < STEPS; step++) {
        for (int i = 0; i < env.action_dim; i++) {
            action[i] = 0.3f * sinf(0.4f * (float)(step * (i + 1)));
            envs_label range = envs_action_label(simulator, i);
            data->ctrl[i] = range.lo + (action[i] + 1.0) / 2 * (range.hi - range.lo);
        }
        assert_int_not_equal(env.step(robot, action, obs, &reward), SIMPRIOR_DIVERGED);
        for (int k = 0; k < fit.config.frame_skip; k++)
            mj_step(model, data);
        for (int i = 0; i < model->nq; i++)
            gap = fmax(gap, fabs(data->qpos[i] - envs_data(robot)->qpos[i]));
    }
    env.close(robot);
    envs_destroy(simulator);
    mj_deleteData(data);
    mj_deleteModel(model);
    return gap;
}

static void require_export(const char *path)
{
    if (!export(path))
        fail_msg("%s", why.message);
}

static void test_each_kind_of_change_is_held_or_named(void **state)
{
    (void)state;
    static const envs_param effects[] = {
        {"", ENVS_MASS, "a&\"b--", 1.7, 0, ENVS_SCALE},
        {"", ENVS_INERTIA, "shin", 9, 0, ENVS_SCALE},
        {"", ENVS_COM, "shin[1]", 0.05, 0, ENVS_ADD},
        {"", ENVS_FRICTION, "sled", 0.1, 0, ENVS_SCALE},
        {"", ENVS_FRICTION, NULL, 0.2, 0, ENVS_SCALE},
        {"", ENVS_DAMPING, NULL, 0.4, 0, ENVS_ADD},
        {"", ENVS_ARMATURE, "knee", 0.02, 0, ENVS_ADD},
        {"", ENVS_FRICTIONLOSS, "knee", 0.1, 0, ENVS_ADD},
        {"", ENVS_STIFFNESS, "cord", 2, 0, ENVS_ADD},
        {"", ENVS_GAIN, NULL, 0.6, 0, ENVS_SCALE},
        {"", ENVS_KP, "servo", 2, 0, ENVS_SCALE},
        {"", ENVS_KD, "servo", 0.5, 0, ENVS_ADD},
        {"", ENVS_TORQUE_LIMIT, "motor", 0.1, 0, ENVS_SCALE},
        {"", ENVS_SLOPE, NULL, 8, 0, ENVS_ADD},
        {"", ENVS_LAG, NULL, 0.03, 0, ENVS_ADD},
        {"", ENVS_ACTION_DELAY, "motor", 0.025, 0, ENVS_ADD},
    };
    for (int i = 0; i < COUNT(effects); i++) {
        use_model("skater.xml");
        use_world(&effects[i], 1);
        require_export("elsewhere/fitted.xml");
        bool is_too_new = (effects[i].kind == ENVS_LAG && mj_version() < 300) ||
                          (effects[i].kind == ENVS_ACTION_DELAY && mj_version() < 3005000);
        assert_int_equal(json_array_size(lost), is_too_new);
        if (is_too_new)
            continue;
        double own = gap_to("skater.xml"), exported = gap_to("elsewhere/fitted.xml");
        if (!(own > 1e-3 && exported < own / 100))
            fail_msg("effect %d: the export is %g away, and the model %g", i, exported, own);
    }
}

static void test_what_it_cannot_hold_is_in_the_file_too(void **state)
{
    (void)state;
    static const envs_param effects[] = {{"", ENVS_ENCODER_OFFSET, "knee", 0.05, 0, ENVS_ADD},
                                         {"", ENVS_DELAY, NULL, 0, 0, ENVS_ADD}};
    use_model("skater.xml");
    use_world(effects, COUNT(effects));
    fit.config.settings[fit.config.setting_count++] = (envs_setting){ENVS_TOP_SPEED, "motor", 9, 0};
    fit.config.varied[fit.config.varied_count++] = (envs_param){NULL, ENVS_NOISE, NULL, 0, 0.2, 0};
    require_export("fitted.xml");

    char *text;
    size_t size;
    assert_true(file_read("fitted.xml", 1 << 20, &text, &size, &why));
    assert_contains(text, "lacks encoder_offset:knee = plus 0.05.\n     It lacks top_speed:motor = "
                          "9.\n     It lacks noise = 0.1.\n");
    assert_int_equal(json_array_size(lost), 3);
    free(text);
}

static void test_built_in_robots_a_urdf_and_a_muscle(void **state)
{
    (void)state;
    const char *const robots[] = {"hopper", "walker", "cheetah", "minitaur"};
    for (int i = 0; i < COUNT(robots); i++) {
        bool has_motors = i == 3;
        assert_int_equal(envs_robot(robots[i], has_motors ? 7 : 5, &fit.config, NULL), ENVS_OK);
        use_world(fit.config.params, fit.config.param_count);
        require_export("fitted.xml");
        if (has_motors)
            assert_contains(json_string_value(json_array_get(lost, 0)), "each control is a torque");
        else
            assert_near(gap_to("fitted.xml"), 0, 1e-3);
        assert_int_equal(json_array_size(lost), has_motors ? 2 : 0);
    }

    static const envs_param heavy = {"", ENVS_MASS, "bar", 2, 0, ENVS_SCALE};
    for (int i = 0; i < 2; i++) {
        use_model(i ? "muscle.xml" : "bar.urdf");
        use_world(&heavy, 1);
        require_export("fitted.xml");
        assert_near(gap_to("fitted.xml"), 0, 1e-4);
        assert_int_equal(json_array_size(lost), 0);
    }
}

static void test_it_replaces_only_an_export_that_nobody_has_made_their_own(void **state)
{
    (void)state;
    static const envs_param heavy = {"", ENVS_MASS, "shin", 2, 0, ENVS_SCALE};
    use_model("skater.xml");
    use_world(&heavy, 1);
    assert_false(export("skater.xml"));
    assert_contains(why.message, "would replace the model skater.xml");
    require_export("fitted.xml");

    use_model("fitted.xml");
    use_world(&heavy, 1);
    assert_false(export("elsewhere/../fitted.xml"));
    assert_contains(why.message, "is the task's own model");

    require_export("again.xml");
    FILE *file = fopen("again.xml", "a");
    fputs("<!-- mine -->\n", file);
    fclose(file);
    assert_false(export("again.xml"));
    assert_contains(why.message, "has been edited");
}

static int enter_folder(void **state)
{
    (void)state;
    if (!mkdtemp(folder) || chdir(folder) || mkdir("parts", 0777) || mkdir("elsewhere", 0777))
        return -1;
    save_text("skater.xml", SKATER);
    save_text("parts/foot.obj", FOOT);
    save_text("bar.urdf", URDF);
    save_text("muscle.xml", MUSCLE);
    fit.kept = json_array();
    lost = json_array();
    return 0;
}

// The folder can be removed only if no export has left a scratch file in it.
static int leave_folder(void **state)
{
    (void)state;
    const char *const names[] = {"muscle.xml", "skater.xml",     "bar.urdf", "fitted.xml",
                                 "again.xml",  "parts/foot.obj", "parts",    "elsewhere/fitted.xml",
                                 "elsewhere"};
    for (int i = 0; i < COUNT(names); i++)
        remove(names[i]);
    json_decref(fit.kept);
    json_decref(lost);
    return rmdir(folder);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_each_kind_of_change_is_held_or_named),
        cmocka_unit_test(test_what_it_cannot_hold_is_in_the_file_too),
        cmocka_unit_test(test_built_in_robots_a_urdf_and_a_muscle),
        cmocka_unit_test(test_it_replaces_only_an_export_that_nobody_has_made_their_own),
    };
    return cmocka_run_group_tests(tests, enter_folder, leave_folder);
}
