/* Parses what the Hub sends: a page of a listing, a revision's commit, and two headers. */
#pragma once

#include "base/bytes.h"
#include "base/text.h"
#include "io/object.h"

/* Gives the lister the files and folders on one page of the tree of `folder`. The folder is a path
 * within the repository, without a slash at either end. Every file is given `version`. */
FL_CHECKED fl_status fl_hub_page_read(fl_bytes body, const char *folder, uint32_t version,
                                      const fl_lister *lister, fl_error *error);

/* Finds the commit in the description of a repository at some revision. */
FL_CHECKED fl_status fl_hub_commit_read(fl_bytes body, fl_label *commit, fl_error *error);

/* Follows a page's Link header, which may be NULL. On entry, `query` is the query that asked for
 * the page. On return it is the next page's query, or is empty after the last page.
 *
 * The rest of the next page's URL is ignored. A mirror passes on links that name the Hub itself,
 * and a link must not decide where the token goes. */
FL_CHECKED fl_status fl_hub_link_read(const char *link, fl_vector *query, fl_error *error);

/* Reads a RateLimit header, such as `"resolvers";r=0;t=172`, which may be NULL. Returns the
 * nanoseconds until another request is allowed, or 0 if the limit has not been reached. A request
 * that `was_refused` with a 429 has reached the limit, whatever the header says remains. */
int64_t fl_hub_rate_limit_read(const char *header, bool was_refused);
