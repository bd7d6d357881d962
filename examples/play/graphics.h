/* Somewhere for MuJoCo's renderer to draw: a window by GLFW, or memory by EGL.
 *
 * Both libraries are looked for only when they are needed, so `upn` builds and starts without them.
 * That is why the little that we use of each is declared here, and not taken from their headers. */
#ifndef PLAY_GRAPHICS_H
#define PLAY_GRAPHICS_H

#include "common/fault.h"

typedef struct GLFWwindow GLFWwindow;

enum {
    GLFW_RELEASE = 0,
    GLFW_PRESS = 1,
    GLFW_MOUSE_BUTTON_LEFT = 0,
    GLFW_KEY_ESCAPE = 256, /* a key that types something goes by its capital */
    GLFW_KEY_RIGHT = 262,
    GLFW_KEY_LEFT,
    GLFW_KEY_DOWN,
    GLFW_KEY_UP
};

typedef struct {
    bool is_software;   /* the processor does the drawing, for want of a graphics card */
    GLFWwindow *window; /* or NULL */

    /* GLFW's functions, each under its name less "glfw". */
    int (*Init)(void);
    void (*Terminate)(void);
    int (*GetError)(const char **description);
    void (*WindowHint)(int hint, int value);
    GLFWwindow *(*CreateWindow)(int width, int height, const char *title, void *, GLFWwindow *);
    void (*DestroyWindow)(GLFWwindow *);
    void (*MakeContextCurrent)(GLFWwindow *);
    void *(*GetProcAddress)(const char *name);
    void (*SwapBuffers)(GLFWwindow *);
    void (*WaitEventsTimeout)(double seconds);
    int (*WindowShouldClose)(GLFWwindow *);
    void (*GetWindowSize)(GLFWwindow *, int *width, int *height);
    void (*GetFramebufferSize)(GLFWwindow *, int *width, int *height);
    void *(*SetKeyCallback)(GLFWwindow *, void (*)(GLFWwindow *, int key, int, int action, int));
    void *(*SetMouseButtonCallback)(GLFWwindow *,
                                    void (*)(GLFWwindow *, int button, int action, int));
    void *(*SetCursorPosCallback)(GLFWwindow *, void (*)(GLFWwindow *, double x, double y));
    void *(*SetScrollCallback)(GLFWwindow *, void (*)(GLFWwindow *, double x, double y));
} graphics;

/* Each makes a context current, or fails and says what to install. Close it either way. A window
 * with no title is not shown. */
bool graphics_open_window(graphics *g, const char *title, int width, int height, fault *why);
bool graphics_open_hidden(graphics *g, fault *why);
void graphics_close(graphics *g);

#endif
