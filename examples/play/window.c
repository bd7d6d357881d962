#include "play/window.h"

#include <math.h>
#include <string.h>

#include "play/dials.h"
#include "play/scene.h"

#define REST_SECONDS 1     /* on an episode's last pose */
#define MOST_CATCH_UP 0.25 /* seconds to a picture; a slower machine shows slow motion */
#define PULL 20            /* m/s^2 that a drag of the window's height would give the body */

static const char keys[] = "drag\nright drag, wheel\ndrag the robot\nup, down\nleft, right\n"
                           "W S, A D, Q E\nX\nC\nspace, N, R\nH, Esc",
                  uses[] = "turn the camera\nmove it, zoom\npush it\nchoose a value\nchange it\n"
                           "the first three commands\nall commands to zero\nlet go of all values\n"
                           "pause, next episode, again\nhide this, quit";

// GLFW's callbacks find it here.
static struct {
    const window_plan *plan;
    playback *playback;
    graphics graphics;
    scene scene;
    dials dials;

    int number; /* of the episode */
    upn_episode episode;
    double physics[ENVS_MAX_PARAMS];
    double clock; /* the episode's time that should be on show */
    bool is_paused, is_helping, is_closing, is_pushed;

    /* The mouse, in heights of the window from its bottom left corner. */
    int button; /* that is down, or -1 */
    double x, y, pressed_x, pressed_y, aspect;
    stroke pull;
} w;

/* ---- Episodes ---- */

static void start_episode(int number)
{
    w.number = number;
    w.episode =
        system_fresh_episode(w.plan->system, w.plan->theta, w.plan->seed, number, w.physics);
    playback_start(w.playback, &w.episode);
    dials_apply(&w.dials);
    w.clock = 0;
    w.is_pushed = false;
}

// Steps until the robot has caught up with the clock.
static void advance(double seconds)
{
    playback *p = w.playback;
    w.clock += fmin(seconds, MOST_CATCH_UP);
    while (playback_seconds(p) < w.clock && playback_step(p))
        w.is_pushed |= p->push.body && mju_norm3(p->push.force) > 0;
    playback_pose(p);
    if (w.clock > playback_seconds(p) + REST_SECONDS) {
        printf("Episode %d%s: %s\n", w.number + 1, w.is_pushed ? ", pushed" : "",
               playback_outcome(p).text);
        fflush(stdout);
        start_episode(w.number + 1);
    }
}

/* ---- Keys ---- */

// Those that repeat while they are held.
static void steer(int key)
{
    static const char sticks[] = "WSADQE";
    const char *stick = key > 0 && key < 128 ? strchr(sticks, key) : NULL;
    dials *d = &w.dials;
    if (stick && (stick - sticks) / 2 < d->commanded)
        dials_turn(d, (int)(stick - sticks) / 2, (stick - sticks) % 2 ? -1 : 1);
    else if (key == GLFW_KEY_LEFT || key == GLFW_KEY_RIGHT)
        dials_turn(d, d->chosen, key == GLFW_KEY_LEFT ? -1 : 1);
    else if ((key == GLFW_KEY_UP || key == GLFW_KEY_DOWN) && d->count > 0)
        d->chosen = (d->chosen + (key == GLFW_KEY_UP ? d->count - 1 : 1)) % d->count;
}

static void on_key(GLFWwindow *window, int key, int code, int action, int modifiers)
{
    (void)window, (void)code, (void)modifiers;
    if (action != GLFW_RELEASE)
        steer(key);
    switch (action == GLFW_PRESS ? key : 0) {
    case 'X': dials_centre(&w.dials); break;
    case 'C': dials_release(&w.dials, w.episode.theta); break;
    case ' ': w.is_paused = !w.is_paused; break;
    case 'N': start_episode(w.number + 1); break;
    case 'R': start_episode(w.number); break;
    case 'H': w.is_helping = !w.is_helping; break;
    case GLFW_KEY_ESCAPE: w.is_closing = true; break;
    default: break;
    }
}

/* ---- The mouse ---- */

// A move of the mouse, as one in the world across the camera's line of sight.
static void across_view(double right, double up, double move[3])
{
    const mjvGLCamera *eye = w.scene.geoms.camera;
    double ahead[3], upward[3];
    mju_f2n(ahead, eye->forward, 3);
    mju_f2n(upward, eye->up, 3);
    mju_cross(move, ahead, upward);
    mju_scl3(move, move, right);
    mju_addToScl3(move, upward, up);
}

// The body under the mouse, or 0 if it cannot move.
static int body_under_mouse(void)
{
    const playback *p = w.playback;
    double point[3];
    int geom, skin;
    int body = mjv_select(p->model, p->data, &w.scene.options, w.aspect, w.x / w.aspect, w.y,
                          &w.scene.geoms, point, &geom,
#if mjVERSION_HEADER >= 300
                          &(int){0},
#endif
                          &skin);
    return body > 0 && p->model->body_weldid[body] > 0 ? body : 0;
}

// The push grows with the drag, and with the mass that the body seems to have.
static void update_push(void)
{
    playback *p = w.playback;
    double drag[3];
    across_view(w.x - w.pressed_x, w.y - w.pressed_y, drag);
    double lightness = p->model->body_invweight0[2 * p->push.body];
    double whole = p->model->body_subtreemass[p->model->body_rootid[p->push.body]];
    mju_scl3(p->push.force, drag, PULL / fmax(lightness, 1 / whole));
    w.pull.radius = 0.015 * p->view.radius;
    mju_copy3(w.pull.from, p->data->xipos + 3 * p->push.body);
    mju_addScl3(w.pull.to, w.pull.from, drag, SCENE_SPAN * w.scene.camera.distance);
}

static void on_button(GLFWwindow *window, int button, int action, int modifiers)
{
    (void)window, (void)modifiers;
    w.button = action == GLFW_PRESS ? button : -1;
    w.pressed_x = w.x;
    w.pressed_y = w.y;
    w.playback->push.body = w.button == GLFW_MOUSE_BUTTON_LEFT ? body_under_mouse() : 0;
}

static void on_move(GLFWwindow *window, double x, double y)
{
    int width, height;
    w.graphics.GetWindowSize(window, &width, &height);
    double side = fmax(height, 1), right = x / side - w.x, up = 1 - y / side - w.y, move[3];
    w.aspect = fmax(width, 1) / side;
    w.x += right;
    w.y += up;

    mjvCamera *camera = &w.scene.camera;
    if (w.button == GLFW_MOUSE_BUTTON_LEFT && !w.playback->push.body) {
        camera->azimuth -= 180 * right;
        camera->elevation = fmin(fmax(camera->elevation + 180 * up, -89), 89);
    } else if (w.button > GLFW_MOUSE_BUTTON_LEFT) {
        across_view(right, up, move);
        mju_addToScl3(w.scene.offset, move, -SCENE_SPAN * camera->distance);
    }
}

static void on_scroll(GLFWwindow *window, double x, double y)
{
    (void)window, (void)x;
    double radius = w.playback->view.radius, *distance = &w.scene.camera.distance;
    *distance = fmin(fmax(*distance * exp(-0.1 * y), 0.3 * radius), 15 * radius);
}

/* ---- The loop ---- */

static void draw(void)
{
    mjrRect area = {0};
    w.graphics.GetFramebufferSize(w.graphics.window, &area.width, &area.height);
    if (area.width == 0 || area.height == 0)
        return;
    const mjrContext *context = &w.scene.context;
    scene_draw(&w.scene, area, w.playback->push.body ? &w.pull : NULL);

    dials_columns text = dials_describe(&w.dials);
    mjr_overlay(mjFONT_NORMAL, mjGRID_BOTTOMLEFT, area, text.names, text.values, context);
    if (w.is_helping)
        mjr_overlay(mjFONT_NORMAL, mjGRID_TOPRIGHT, area, keys, uses, context);
    if (w.is_paused || w.clock > playback_seconds(w.playback))
        mjr_overlay(mjFONT_NORMAL, mjGRID_BOTTOMRIGHT, area,
                    w.is_paused ? "paused" : playback_outcome(w.playback).text, NULL, context);
    w.graphics.SwapBuffers(w.graphics.window);
}

static void run(const graphics *g)
{
    g->SetKeyCallback(g->window, on_key);
    g->SetMouseButtonCallback(g->window, on_button);
    g->SetCursorPosCallback(g->window, on_move);
    g->SetScrollCallback(g->window, on_scroll);
    for (double before = progress_clock(); !w.is_closing && !g->WindowShouldClose(g->window);) {
        double now = progress_clock();
        if (w.playback->push.body)
            update_push();
        if (!w.is_paused)
            advance(now - before);
        draw();

        // At most 60 pictures a second; and while it is paused, only when something happens.
        before = now;
        g->WaitEventsTimeout(w.is_paused ? 1 : fmax(now + 1 / 60.0 - progress_clock(), 1e-4));
    }
}

bool window_show(playback *p, const window_plan *plan, fault *why)
{
    w.plan = plan;
    w.playback = p;
    w.button = -1;
    w.aspect = 1;
    w.is_helping = true;
    bool ok = graphics_open_window(&w.graphics, plan->title, plan->width, plan->height, why);
    if (ok) {
        dials_open(&w.dials, p);
        start_episode(plan->first);
        scene_open(&w.scene, p, &w.graphics, plan->width, plan->height);
        run(&w.graphics);
        dials_print(stdout, &w.dials);
        scene_close(&w.scene);
    }
    graphics_close(&w.graphics);
    return ok;
}
