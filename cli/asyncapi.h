/* Writes a service's contract as an AsyncAPI 3 document. Main thread. */
#ifndef CLI_ASYNCAPI_H
#define CLI_ASYNCAPI_H

#include <jansson.h>

/* Returns a new document for a worker from contract_find, or NULL if out of memory. */
json_t *asyncapi_document(const json_t *worker);

#endif
