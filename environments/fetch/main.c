#include "fetch.h"

#include <signal.h>
#include <string.h>

int main(int argc, char **argv)
{
    static const char *const features[] = {"open_loop", "keylog", "verify_root", "ask_staple", "requests", "http", NULL};
    static struct plan plan;
    if (argc == 2 && !strcmp(argv[1], "about"))
        return about_openssl(features);
    if (argc != 3 || strcmp(argv[1], "client"))
        die("usage: pqlab-fetch about | client PLAN");
    signal(SIGPIPE, SIG_IGN);
    plan_read(&plan, argv[2]);
    for (size_t i = 0; i < plan.config_count; i++)
        if (!plan.configs[i].http || !plan.configs[i].path)
            die("config %zu needs http and path", i);
    int status = run_attempts(&plan);
    plan_free(&plan);
    return status;
}
