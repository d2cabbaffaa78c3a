/* Parses the AWS tools' dialect of INI, with the results that botocore gets from Python's
 * configparser. No packaged parser has this dialect's rules on indentation and comments.
 *
 *     [profile work]              {"profile work": {
 *     Region: eu-west-1               "region": "eu-west-1",
 *     s3 =                            "s3": {"addressing_style": "path"}}}
 *       addressing_style = path
 *
 * botocore refuses a whole file for one bad line. Here a bad line spoils only its own section. */
#pragma once

#include "base/json.h"

/* Parses `text` into an object of sections, in the file's order, which the caller owns. The strings
 * hold the file's bytes, and need not be UTF-8. The call fails only if memory runs out. */
FL_CHECKED fl_status fl_ini_parse(fl_bytes text, json_t **out, fl_error *error);

/* Adds the settings of the section `heading` to the object `settings`, after those of the section
 * [DEFAULT], which every section inherits. Fails if either section has a bad line. The message
 * gives the line's number and never its text, which may be a secret. */
FL_CHECKED fl_status fl_ini_take_section(const json_t *sections, const char *heading,
                                         json_t *settings, fl_error *error);
