/* Turns an HTTP response that is not a success into an error. */
#pragma once

#include "io/web/http.h"

/* True unless the status is a success or 416. A 416 says that the range lies past the object's end,
 * which the caller takes to mean an empty or a replaced object. */
bool fl_is_refusal(const fl_response *response);

/* Returns the word that follows `tag`, such as "<Code>", in the body of a refusal, or "". Object
 * stores explain a refusal in XML, and do so for presigned URLs too. */
fl_label fl_refusal_word(const fl_response *response, const char *tag);

/* Sets the error and response->worth_retrying, and returns the error's status. The message never
 * quotes the body, because an object store's body can repeat the request's keys. */
fl_status fl_refusal_explain(fl_response *response, fl_error *error);
