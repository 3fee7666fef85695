/* What tilemul-run preloads. Programs differ in when they load backends, and most never read
 * GGML_BACKEND_PATH. But all ask the CPU backend for its extra buffer types before they load a
 * model, through one function. This stands in for that function, and attaches the plug-in on the
 * way.
 *
 * Every child process inherits it, so it is small and needs the C library alone. Above all it must
 * not bring in a C++ library older than the one that the program would have chosen. */
#include <dlfcn.h>
#include <link.h>
#include <pthread.h>
#include <stdio.h>
#include <string.h>

typedef void* (*GetProcAddress)(void* registration, const char* name);

void* ggml_backend_reg_get_proc_address(void* registration, const char* name);

static GetProcAddress real_function;
static const char* (*name_of)(void* registration);
static void (*attach)(void* cpu);

/* RTLD_NEXT would miss a ggml that was loaded privately, as Python's packages load it. */
static void find_ggml(void) {
  struct link_map* loaded = NULL;
  dlinfo(dlopen(NULL, RTLD_LAZY), RTLD_DI_LINKMAP, (void*)&loaded);
  while (real_function == NULL && (loaded = loaded->l_next) != NULL) {
    void* library = dlopen(loaded->l_name, RTLD_LAZY | RTLD_NOLOAD);
    if (library == NULL) continue;
    name_of = (const char* (*)(void*))dlsym(library, "ggml_backend_reg_name");
    if (name_of != NULL) {
      real_function = (GetProcAddress)dlsym(library, "ggml_backend_reg_get_proc_address");
    } else {
      dlclose(library);
    }
  }
}

static void load_plugin(void) {
  /* The launcher has put its folder on the search path. */
  void* plugin = dlopen("libggml-tilemul.so", RTLD_NOW);
  if (plugin != NULL) attach = (void (*)(void*))dlsym(plugin, "tilemul_ggml_attach");
  if (attach == NULL) fprintf(stderr, "tilemul: %s, so the program runs as stock\n", dlerror());
}

static void start(void) {
  find_ggml();
  load_plugin();
}

void* ggml_backend_reg_get_proc_address(void* registration, const char* name) {
  static pthread_once_t once = PTHREAD_ONCE_INIT;
  pthread_once(&once, start);
  if (attach != NULL && strcmp(name_of(registration), "CPU") == 0) attach(registration);
  return real_function(registration, name);
}

__attribute__((destructor)) static void say_if_never_asked(void) {
  if (real_function == NULL && dlsym(RTLD_DEFAULT, "ggml_backend_reg_name") != NULL)
    fputs("tilemul: the program asked ggml for no extra buffer type, so it ran as stock\n", stderr);
}
