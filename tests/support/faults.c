/* The same network faults on either transport. Any thread; a lock guards the declared queues. */
#include "support/faults.h"

#include "exchange/queue.h"
#include "transport/memory/fault_injector.h"

#include <stdlib.h>

/* It has either a proxy or an injector. */
struct faults {
    struct proxy *proxy;
    struct mem_fault_injector *injector;
    char memory_url[NAME_SIZE];
};

/* AMQP cannot list queues, so the proxies note each name that they see declared. */
static pthread_mutex_t declared_lock = PTHREAD_MUTEX_INITIALIZER;
static json_t *declared; /* An object, as a set of its keys. */

static void note_declared(const char *name) {
    pthread_mutex_lock(&declared_lock);
    if (!declared)
        declared = json_object();
    ck_assert_int_eq(json_object_set_new(declared, name, json_null()), 0);
    pthread_mutex_unlock(&declared_lock);
}

static json_t *list_declared(void) {
    json_t *names = json_array();
    pthread_mutex_lock(&declared_lock);
    for (void *at = json_object_iter(declared); at; at = json_object_iter_next(declared, at))
        json_array_append_new(names, json_string(json_object_iter_key(at)));
    pthread_mutex_unlock(&declared_lock);
    return names;
}

static const char *memory_broker_name(void) {
    return test_url(ON_MEMORY) + strlen("mem://");
}

struct faults *faults_open(int transport) {
    struct faults *faults = calloc(1, sizeof *faults);
    ck_assert_ptr_nonnull(faults);
    if (transport == ON_RABBITMQ) {
        faults->proxy = proxy_open(test_url(ON_RABBITMQ));
        proxy_report_queues(faults->proxy, note_declared);
        return faults;
    }
    char user[sizeof "0123456789abcdef"];
    text_random_hex(user, sizeof user);
    text_format(faults->memory_url, sizeof faults->memory_url, "mem://%s@%s", user,
                memory_broker_name());
    faults->injector = mem_fault_injector_open(memory_broker_name(), user);
    ck_assert_ptr_nonnull(faults->injector);
    return faults;
}

void faults_close(struct faults *faults) {
    if (faults->proxy)
        proxy_close(faults->proxy);
    else
        mem_fault_injector_close(faults->injector);
    free(faults);
}

const char *faults_url(const struct faults *faults) {
    return faults->proxy ? proxy_url(faults->proxy) : faults->memory_url;
}

void faults_cut(struct faults *faults) {
    if (faults->proxy)
        proxy_cut(faults->proxy);
    else
        mem_inject_cut(faults->injector);
}

void faults_cut_unnoticed(struct faults *faults) {
    if (faults->proxy)
        proxy_cut_unnoticed(faults->proxy);
    else
        ck_assert(mem_inject_unnoticed_cut(faults->injector));
}

void faults_notice(struct faults *faults) {
    if (faults->proxy)
        proxy_notice(faults->proxy);
    else
        mem_notice_cuts(faults->injector);
}

void faults_refuse(struct faults *faults, bool refuse) {
    if (faults->proxy)
        proxy_refuse(faults->proxy, refuse);
    else
        mem_inject_refusal(faults->injector, refuse);
}

void faults_crash(struct faults *faults) {
    faults_refuse(faults, true);
    faults_cut(faults);
}

long faults_count_cancels(struct faults *faults) {
    ck_assert_ptr_nonnull(faults->proxy);
    return proxy_counts(faults->proxy).cancels;
}

/* The broker answers a question about another connection's exclusive queue with a conflict. */
static bool queue_exists(warren_node *node, const char *name) {
    char whole[NAME_SIZE];
    text_format(whole, sizeof whole, "%s", name);
    warren_error error = {0};
    warren_queue_stats stats;
    if (queue_count(node, whole, &stats, &error) || error.kind == WARREN_CONFLICT)
        return true;
    assert_error(&error, WARREN_NOT_FOUND, "");
    return false;
}

json_t *faults_list_queues(int transport, warren_node *node, const char *prefix) {
    char start[NAME_SIZE];
    text_format(start, sizeof start, "%s.%s", warren_node_space(node), prefix);
    json_t *names =
        transport == ON_MEMORY ? mem_list_queues(memory_broker_name()) : list_declared();
    ck_assert_ptr_nonnull(names);
    for (size_t i = json_array_size(names); i-- > 0;) {
        const char *name = json_string_value(json_array_get(names, i));
        if (!text_starts_with(name, start) || (transport != ON_MEMORY && !queue_exists(node, name)))
            json_array_remove(names, i);
    }
    return names;
}

size_t faults_count_queues(int transport, warren_node *node, const char *prefix) {
    json_t *names = faults_list_queues(transport, node, prefix);
    const size_t count = json_array_size(names);
    json_decref(names);
    return count;
}
