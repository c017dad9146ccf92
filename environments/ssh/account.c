/* Preloaded into OpenSSH, so that it sees one ordinary account, "pqlab", whose home is $HOME.
 *
 * An endpoint is either root without the capabilities that sshd needs to drop root, or a user that the toolbox's
 * /etc/passwd lacks. OpenSSH refuses both. The kernel's view of the process does not change.
 */
#include <pwd.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { ACCOUNT_ID = 61000 };

static struct passwd *account(void) {
    static struct passwd entry = {
        .pw_name = "pqlab",
        .pw_passwd = "*",
        .pw_uid = ACCOUNT_ID,
        .pw_gid = ACCOUNT_ID,
        .pw_gecos = "",
        .pw_shell = "/bin/sh",
    };
    entry.pw_dir = getenv("HOME");
    return entry.pw_dir ? &entry : NULL;
}

uid_t getuid(void) { return ACCOUNT_ID; }

uid_t geteuid(void) { return ACCOUNT_ID; }

struct passwd *getpwuid(uid_t uid) { return uid == ACCOUNT_ID ? account() : NULL; }

struct passwd *getpwnam(const char *name) { return strcmp(name, "pqlab") == 0 ? account() : NULL; }
