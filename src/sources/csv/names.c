/* Names what a parse leaves in the cache folder, so that a stale parse is never found. */
#include <fcntl.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

#include "base/hash.h"
#include "sources/csv/internal.h"

/* Change this whenever the parser's results, or the way in which they are stored, change. */
#define FORMAT "parsed CSV 2, by " FL_VERSION

/* The size of a compressed file's text, as a multiple of the file's size. */
enum { LIKELY_EXPANSION = 4 };

int64_t fl_csv_least_shared_size = 16 * FL_MIB;

/* Some file systems keep times in whole seconds, or in pairs of seconds. A file that has just been
 * written there could be written again without its times changing. */
static bool may_change_unnoticed(const struct stat *facts) {
    return facts->st_ctim.tv_nsec == 0 && facts->st_ctime >= time(NULL) - 2;
}

/* The version that was listed will not do for a local file, because a loaded source may have been
 * saved long ago or on another machine. The file is opened because NFS then asks its server. */
static bool add_local_version(fl_object file, uint64_t *version) {
    int descriptor = open(file.path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    if (descriptor < 0)
        return false;
    struct stat facts;
    bool is_known = fstat(descriptor, &facts) == 0;
    close(descriptor);
    if (!is_known || facts.st_size != file.size || may_change_unnoticed(&facts))
        return false;
    int64_t parts[] = {(int64_t)facts.st_ino, facts.st_mtim.tv_sec, facts.st_mtim.tv_nsec,
                       facts.st_ctim.tv_sec, facts.st_ctim.tv_nsec};
    *version = fl_hash_bytes(*version, parts, sizeof parts);
    return true;
}

static bool add_version(fl_object file, uint64_t *version) {
    *version = fl_hash(*version, (uint64_t)file.size);
    if (!fl_path_has_trait(file.path, FL_STORE_HAS_VERSIONS))
        return add_local_version(file, version);
    *version = fl_hash(*version, file.version);
    return fl_version_shows_changes(file.version);
}

bool fl_csv_find_subject(const fl_csv_source *source, fl_shared_subject *out) {
    const fl_files *files = &source->files;
    *out = (fl_shared_subject){.path = fl_files_object(files, 0).path};
    fl_cache_key place = {0};
    double text = 0, wanted = 0;
    for (int64_t file = 0; file < fl_files_count(files); file++) {
        const fl_csv_dialect *dialect = &source->layouts[file].dialect;
        fl_object object = fl_files_object(files, file);
        double size = (double)object.size * (dialect->is_compressed ? LIKELY_EXPANSION : 1);
        text += size;
        wanted += dialect->fields > 0 ? size * fl_csv_column_count(source) / dialect->fields : 0;
        place = fl_cache_key_add_path(place, object.path);
    }
    out->place = place.halves[0];
    out->likely_size = (int64_t)fmin(wanted, (double)FL_HUGE_SIZE);
    bool can_share = text >= (double)fl_csv_least_shared_size;
    for (int64_t file = 0; can_share && file < fl_files_count(files); file++)
        can_share = add_version(fl_files_object(files, file), &out->version);
    return can_share;
}

/* A saved source holds all of this, so a loaded source arrives at the same key. */
static void write_settled(const fl_csv_source *source, fl_vector *out) {
    fl_write_text(out, FORMAT);
    fl_write_number(out, fl_limit_value(FL_LIMIT_CSV_ROW));
    fl_write_number(out, (int64_t)source->base.identity);
    fl_schema_write(&source->base.schema, out);
    fl_csv_save_rules(source, out);
}

static void write_unsettled(const fl_csv_source *source, fl_vector *out) {
    for (int i = 0; i < fl_csv_column_count(source); i++)
        fl_write_small(out, source->columns[i].dtype);
    for (int64_t file = 0; file < fl_files_count(&source->files); file++) {
        const fl_csv_dialect *dialect = &source->layouts[file].dialect;
        fl_write_small(out, dialect->encoding_is_sure);
        fl_write_small(out, dialect->point_is_sure);
        fl_write_text(out, dialect->doubt);
    }
}

fl_status fl_csv_find_key(const fl_csv_source *source, const fl_shared_subject *subject,
                          bool is_settled, fl_cache_key *out, fl_error *error) {
    fl_vector facts = {0};
    fl_write_number(&facts, (int64_t)subject->place);
    fl_write_number(&facts, (int64_t)subject->version);
    write_settled(source, &facts);
    if (!is_settled)
        write_unsettled(source, &facts);
    *out = fl_cache_key_add((fl_cache_key){0}, facts.data, facts.size);
    fl_status status = fl_vector_check(&facts, error);
    fl_vector_free(&facts);
    return status;
}
