#include "play/graphics.h"

#include <dlfcn.h>
#include <stdint.h>
#include <string.h>

#define WITHOUT "; -o page.html needs none of this"

// POSIX lets a function's address pass through a void pointer, but C has no cast for it.
static bool keep_address(void *address, void *function)
{
    memcpy(function, &address, sizeof address);
    return address != NULL;
}

// Each of our two libraries can find OpenGL's own functions.
static bool is_software(void *(*find)(const char *name))
{
    const unsigned renderer = 0x1F01;
    const char *(*get_string)(unsigned);
    const char *name = keep_address(find("glGetString"), &get_string) ? get_string(renderer) : NULL;
    return name &&
           (strstr(name, "llvmpipe") || strstr(name, "softpipe") || strstr(name, "Software"));
}

/* ---- A window ---- */

#define GLFW_VISIBLE 0x20004
#define GLFW_SAMPLES 0x2100D

static bool load_glfw(graphics *g)
{
    void *library = dlopen("libglfw.so.3", RTLD_NOW);
    if (!library)
        library = dlopen("libglfw.3.dylib", RTLD_NOW);
#define GLFW(name) keep_address(dlsym(library, "glfw" #name), &g->name)
    return library && GLFW(Init) && GLFW(GetError) && GLFW(WindowHint) && GLFW(CreateWindow) &&
           GLFW(DestroyWindow) && GLFW(MakeContextCurrent) && GLFW(GetProcAddress) &&
           GLFW(SwapBuffers) && GLFW(WaitEventsTimeout) && GLFW(WindowShouldClose) &&
           GLFW(GetWindowSize) && GLFW(GetFramebufferSize) && GLFW(SetKeyCallback) &&
           GLFW(SetMouseButtonCallback) && GLFW(SetCursorPosCallback) && GLFW(SetScrollCallback) &&
           GLFW(Terminate);
}

static const char *glfw_reason(const graphics *g)
{
    const char *reason = NULL;
    g->GetError(&reason);
    return reason ? reason : "GLFW gives no reason";
}

static bool create_window(graphics *g, const char *title, int width, int height, int samples)
{
    g->WindowHint(GLFW_VISIBLE, title != NULL);
    g->WindowHint(GLFW_SAMPLES, samples);
    g->window = g->CreateWindow(width, height, title ? title : "", NULL, NULL);
    if (g->window)
        g->MakeContextCurrent(g->window);
    return g->window != NULL;
}

bool graphics_open_window(graphics *g, const char *title, int width, int height, fault *why)
{
    *g = (graphics){0};
    if (!load_glfw(g))
        return FAULT(why, "a window needs GLFW 3.3 or later: install libglfw3" WITHOUT);
    if (!g->Init())
        return FAULT(why,
                     "there is no display for a window (%s); -o clip.mp4, -o clip.gif and "
                     "-o page.html need none",
                     glfw_reason(g));

    // A hidden window tells who draws. Smooth edges would take a processor twice as long.
    bool ok = create_window(g, NULL, width, height, 0);
    g->is_software = ok && is_software(g->GetProcAddress);
    if (ok && title) {
        g->DestroyWindow(g->window);
        ok = create_window(g, title, width, height, g->is_software ? 0 : 4);
    }
    return ok || FAULT(why,
                       "a window needs OpenGL (%s): install libgl1 and libgl1-mesa-dri, or your "
                       "graphics card's driver" WITHOUT,
                       glfw_reason(g));
}

void graphics_close(graphics *g)
{
    if (g->Terminate)
        g->Terminate();
}

/* ---- No display ---- */

enum {
    EGL_NONE = 0x3038,
    EGL_SURFACE_TYPE = 0x3033,
    EGL_PBUFFER_BIT = 1,
    EGL_RENDERABLE_TYPE = 0x3040,
    EGL_OPENGL_BIT = 8,
    EGL_OPENGL_API = 0x30A2,
    EGL_PLATFORM_DEVICE_EXT = 0x313F,
    MAX_DEVICES = 16
};

typedef struct {
    void *(*GetProcAddress)(const char *name);
    unsigned (*QueryDevicesEXT)(int32_t most, void **devices, int32_t *count);
    void *(*GetPlatformDisplayEXT)(unsigned platform, void *device, const int32_t *);
    unsigned (*Initialize)(void *display, int32_t *major, int32_t *minor);
    unsigned (*BindAPI)(unsigned api);
    unsigned (*ChooseConfig)(void *display, const int32_t *needs, void **configs, int32_t most,
                             int32_t *count);
    void *(*CreateContext)(void *display, void *config, void *shared, const int32_t *);
    unsigned (*MakeCurrent)(void *display, void *draw, void *read, void *context);
} egl;

static bool load_egl(egl *e)
{
    void *library = dlopen("libEGL.so.1", RTLD_NOW);
#define EGL(name) keep_address(e->GetProcAddress("egl" #name), &e->name)
    return library && keep_address(dlsym(library, "eglGetProcAddress"), &e->GetProcAddress) &&
           EGL(QueryDevicesEXT) && EGL(GetPlatformDisplayEXT) && EGL(Initialize) && EGL(BindAPI) &&
           EGL(ChooseConfig) && EGL(CreateContext) && EGL(MakeCurrent);
}

// The context has no surface, since MuJoCo makes a buffer of its own.
static bool use_device(const egl *e, void *device)
{
    const int32_t needs[] = {EGL_SURFACE_TYPE, EGL_PBUFFER_BIT, EGL_RENDERABLE_TYPE, EGL_OPENGL_BIT,
                             EGL_NONE};
    void *display = e->GetPlatformDisplayEXT(EGL_PLATFORM_DEVICE_EXT, device, NULL), *config;
    int32_t count;
    if (!display || !e->Initialize(display, NULL, NULL) || !e->BindAPI(EGL_OPENGL_API) ||
        !e->ChooseConfig(display, needs, &config, 1, &count) || count == 0)
        return false;
    void *context = e->CreateContext(display, config, NULL, NULL);
    return context && e->MakeCurrent(display, NULL, NULL, context);
}

bool graphics_open_hidden(graphics *g, fault *why)
{
    // EGL lists the graphics cards first, and then the processor.
    egl e = {0};
    void *devices[MAX_DEVICES];
    int32_t count = 0;
    if (load_egl(&e))
        e.QueryDevicesEXT(MAX_DEVICES, devices, &count);
    for (int i = 0; i < count; i++)
        if (use_device(&e, devices[i])) {
            *g = (graphics){.is_software = is_software(e.GetProcAddress)};
            return true;
        }

    // Where there is no EGL, as on macOS, a window that is never shown will do.
    return graphics_open_window(g, NULL, 16, 16, why) ||
           FAULT(why, "a video needs OpenGL through EGL: install libegl1 and libgl1-mesa-dri, or "
                      "your graphics card's driver" WITHOUT);
}
