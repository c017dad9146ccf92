/* The toolbox's libraries. An empty provider means liboqs itself. stages/aws-lc/primitive.c takes this file's place. */
#include "scheme.h"

void library_list(void) {
    liboqs_list();
    evp_list();
}

void library_open(struct scheme *scheme, const char *provider, const char *name, const char *parameter,
                  const char *construction) {
    if (*provider)
        evp_open(scheme, provider, name, parameter, construction);
    else
        liboqs_open(scheme, name);
}
