#include "io/filesystem/chain.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "io/path.h"

#define LINK "::"
#define MEMBER_MARK "!/"

const char *fl_chain_member(const char *path) {
    const char *scheme_end = strstr(path, "://");
    if (!scheme_end || strncmp(scheme_end + 3, LINK, strlen(LINK)) != 0)
        return NULL;
    const char *mark = strstr(scheme_end, MEMBER_MARK);
    return mark ? mark + strlen(MEMBER_MARK) : NULL;
}

/* `member` runs up to `link`, and the archive's path follows that. */
static fl_status move_member(char **url, const char *member, const char *link, const char *archive,
                             fl_error *error) {
    if (strstr(archive, MEMBER_MARK))
        return FL_REFUSE(error, "an archive's path cannot contain \"" MEMBER_MARK "\": %s",
                         archive);
    int head = (int)(member - *url);
    member += strspn(member, "/");
    char *moved;
    if (asprintf(&moved, "%.*s" LINK "%s" MEMBER_MARK "%.*s", head, *url, archive,
                 (int)(link - member), member) < 0)
        return FL_OUT_OF_MEMORY(error);
    free(*url);
    *url = moved;
    return FL_OK;
}

fl_status fl_chain_resolve(char **url, fl_error *error) {
    const char *member = strstr(*url, "://") + 3, *link = strstr(member, LINK);
    bool is_ipv6_host =
        link && member[0] == '[' && link < member + strspn(member, "[0123456789abcdefABCDEF:");
    if (!link || is_ipv6_host || fl_chain_member(*url))
        return FL_OK;
    const char *archive = link + strlen(LINK);
    if (fl_path_is_url(archive))
        return move_member(url, member, link, archive, error);
    char *local;
    FL_TRY(fl_path_resolve(archive, &local, error));
    fl_status status = move_member(url, member, link, local, error);
    free(local);
    return status;
}
