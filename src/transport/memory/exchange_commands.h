/* Carries out the commands on exchanges and bindings. The broker's lock must be held. */
#ifndef TRANSPORT_MEMORY_EXCHANGE_COMMANDS_H
#define TRANSPORT_MEMORY_EXCHANGE_COMMANDS_H

#include "transport/memory/job.h"

bool mem_run_declare_exchange(const struct mem_job *job);
bool mem_run_delete_exchange(const struct mem_job *job);

/* The destination is a queue or an exchange, as the command's kind says. */
bool mem_run_bind(const struct mem_job *job);
bool mem_run_unbind(const struct mem_job *job);

#endif
