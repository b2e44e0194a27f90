/* Puts the shop's parts on processes. The services are the same code either way.
 *
 *   shop        all of them in this program, with no broker
 *   shop PART   one of them, on the broker at WARREN_URL: stock, orders-1 to orders-3, customers,
 *               or a crowd that never stops ordering
 *
 * The stock is in the SQLite file SHOP_DB, by default shop.db. The customers expect a new one.
 */
#include "shop.h"

#include <signal.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { LINE_SIZE = 4096 };
enum { REFUSALS = 2, SALES = 5 }; /* The totals that the customers' orders lead to. */

static const struct service {
    const char *name;
    bool (*open)(warren_process *process, warren_error *error);
} services[] = {
    {"stock", stock_open},
    {"orders-1", orders_open},
    {"orders-2", orders_open},
    {"orders-3", orders_open},
    {0},
};

void say(const warren_process *process, const char *format, ...) {
    char line[LINE_SIZE];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(line, sizeof line, format, arguments);
    va_end(arguments);
    printf("   %-10s %s\n", warren_process_name(process), line);
}

void crash(const warren_process *process, const char *progress) {
    say(process, "%s: kill -9 %d", progress, getpid());
    kill(getpid(), SIGKILL);
}

const char *database_path(void) {
    const char *path = getenv("SHOP_DB");
    return path ? path : "shop.db";
}

static warren_process *open_service(warren_node *node, const struct service *service,
                                    warren_error *error) {
    warren_process *process = warren_process_open(node, service->name, NULL, error);
    if (!service->open(process, error))
        return NULL;
    say(process, "is ready, in OS process %d", getpid());
    return process;
}

static bool run_customers(warren_node *node, bool may_kill, warren_error *error) {
    warren_process *process = warren_process_open(node, "customers", NULL, error);
    warren_process *office = warren_process_open(node, "office", NULL, error);
    warren_subscriber *refusals = office_open(node, error);
    if (!refusals || !warren_process_start(process, error) || !customers_visit(process, error))
        return false;

    puts("\n6. Each refusal was also an event, for whoever cares to listen.");
    if (!office_print_refusals(office, refusals, REFUSALS, error))
        return false;

    puts("\n7. Each sale went into a retained stream, which a late reader replays.");
    return office_print_sales(office, SALES, error) && crashes_show(node, may_kill, error);
}

static bool run_everything(warren_node *node, warren_error *error) {
    for (const struct service *service = services; service->name; service++)
        if (!warren_process_start(open_service(node, service, error), error))
            return false;
    return run_customers(node, false, error);
}

/* Runs on the main thread until SIGINT or SIGTERM. */
static bool run_until_stopped(warren_process *process, warren_error *error) {
    if (!warren_process_stop_on_signals(process, error))
        return false;
    fputs("ready\n", stderr);
    return warren_process_run(process, error);
}

int main(int argc, char **argv) {
    const char *part = argc > 1 ? argv[1] : NULL;
    const struct service *service = services;
    while (part && service->name && strcmp(part, service->name) != 0)
        service++;
    const bool is_crowd = part && strcmp(part, "crowd") == 0;
    if (argc > 2 || (part && !service->name && !is_crowd && strcmp(part, "customers") != 0)) {
        fputs("Usage: shop [stock|orders-1|orders-2|orders-3|customers|crowd]\n", stderr);
        return 2;
    }
    setvbuf(stdout, NULL, _IOLBF, 0); /* Several programs may share the output. */

    warren_error error = {0};
    warren_node *node = warren_node_open(part ? NULL : "mem://shop", NULL, &error);
    const bool succeeded = !part ? run_everything(node, &error)
                           : service->name
                               ? run_until_stopped(open_service(node, service, &error), &error)
                           : is_crowd ? run_until_stopped(crowd_open(node, &error), &error)
                                      : run_customers(node, true, &error);
    if (!succeeded)
        fprintf(stderr, "shop: %s\n", error.message);
    warren_node_close(node);
    stock_close();
    return !succeeded;
}
