/* Stands between the library and its block cache, by the linker's --wrap. Any thread. Nothing
 * here acquires: a lock would order the threads, and so hide races from ThreadSanitizer. */
#include "combination/memory.h"

#include "channel/node.h"
#include "combination/plan.h"
#include "core/container.h"
#include "core/loop_borrow.h"
#include "transport/memory/queue.h"

enum { BUCKETS = 1021, BUCKET_SIZE = 16, MOST_WATCHED = 256 };

static struct slot {
    _Atomic(void *) block;
    _Atomic(struct memory_account *) account;
    atomic_long bodies;
} table[BUCKETS][BUCKET_SIZE];

static _Thread_local struct memory_account *thread_account;

/* For the threads that borrow a node's loop. A node's id, unlike its address, is never reused. */
static struct {
    atomic_ullong node_id;
    _Atomic(struct memory_account *) account;
} watched[MOST_WATCHED];
static atomic_uint watched_count;

static unsigned long long id_of(const warren_node *node) {
    return strtoull(node->id, NULL, 16);
}

static void set_account(void *account) {
    thread_account = account;
}

void memory_watch(warren_node *node, struct memory_account *account) {
    const unsigned index = atomic_fetch_add_explicit(&watched_count, 1, memory_order_relaxed);
    ck_assert_uint_lt(index, MOST_WATCHED);
    atomic_store_explicit(&watched[index].account, account, memory_order_relaxed);
    atomic_store_explicit(&watched[index].node_id, id_of(node), memory_order_relaxed);
    ck_assert(loop_call(&node->loop, set_account, account));
}

static struct memory_account *current_account(void) {
    if (!loop_borrowed())
        return thread_account;
    const unsigned long long id = id_of(CONTAINER_OF(loop_borrowed(), warren_node, loop));
    for (size_t i = 0; i < MOST_WATCHED; i++)
        if (atomic_load_explicit(&watched[i].node_id, memory_order_relaxed) == id)
            return atomic_load_explicit(&watched[i].account, memory_order_relaxed);
    return NULL;
}

/* Finds the slot that holds `from` in the bucket of `block`, and makes it hold `to`. */
static struct slot *replace(const void *block, void *from, void *to) {
    struct slot *bucket = table[(uintptr_t)block % BUCKETS];
    for (struct slot *slot = bucket; slot < bucket + BUCKET_SIZE; slot++) {
        void *expected = from;
        if (atomic_compare_exchange_strong_explicit(&slot->block, &expected, to,
                                                    memory_order_relaxed, memory_order_relaxed))
            return slot;
    }
    return NULL;
}

static void add(atomic_long *count, long amount) {
    atomic_fetch_add_explicit(count, amount, memory_order_relaxed);
}

/* Returns `block`. */
static void *stop_counting(void *block) {
    static char leaving; /* Keeps the slot from others until it has been read. */
    struct slot *slot = replace(block, block, &leaving);
    if (!slot)
        return block;
    struct memory_account *account = atomic_load_explicit(&slot->account, memory_order_relaxed);
    add(&account->blocks, -1);
    add(&account->bodies, -atomic_load_explicit(&slot->bodies, memory_order_relaxed));
    atomic_store_explicit(&slot->block, NULL, memory_order_release);
    return block;
}

/* NOLINTBEGIN(bugprone-reserved-identifier): the linker's names. */
void *__real_block_allocate(size_t size);
void __real_block_free(void *block, size_t size);
struct mem_entry *__real_mem_entry_new(struct mem_queue *queue, struct mem_routed_message routed);
warren_message *__real_mem_message_with_header(warren_message *message, const char *name,
                                               int64_t value);
bool __real_mem_queue_put(struct mem_queue *queue, struct mem_routed_message routed,
                          int64_t ttl_ms);
void *__wrap_block_allocate(size_t size);
void __wrap_block_free(void *block, size_t size);
struct mem_entry *__wrap_mem_entry_new(struct mem_queue *queue, struct mem_routed_message routed);
warren_message *__wrap_mem_message_with_header(warren_message *message, const char *name,
                                               int64_t value);
bool __wrap_mem_queue_put(struct mem_queue *queue, struct mem_routed_message routed,
                          int64_t ttl_ms);

void *__wrap_block_allocate(size_t size) {
    void *block = __real_block_allocate(size);
    struct memory_account *account = current_account();
    /* An arena's block lives as long as its message, which is counted. */
    if (!block || !account || size == ARENA_BLOCK_SIZE)
        return block;
    struct slot *slot = replace(block, NULL, block);
    if (!slot)
        ck_abort_msg("memory: the workers hold thousands of blocks");
    atomic_store_explicit(&slot->account, account, memory_order_relaxed);
    atomic_store_explicit(&slot->bodies, (long)(size / BODY_SIZE), memory_order_relaxed);
    add(&account->ever_allocated, 1);
    add(&account->blocks, 1);
    add(&account->bodies, (long)(size / BODY_SIZE));
    return block;
}

void __wrap_block_free(void *block, size_t size) {
    stop_counting(block);
    __real_block_free(block, size);
}

/* mem:// does the broker's work on the nodes' threads. What these three make or keep is the
 * broker's, such as the very copy that a worker made for a retry. */
bool __wrap_mem_queue_put(struct mem_queue *queue, struct mem_routed_message routed,
                          int64_t ttl_ms) {
    for (warren_message *message = routed.message; message; message = message->body_owner)
        stop_counting(message);
    return __real_mem_queue_put(queue, routed, ttl_ms);
}

struct mem_entry *__wrap_mem_entry_new(struct mem_queue *queue, struct mem_routed_message routed) {
    return stop_counting(__real_mem_entry_new(queue, routed));
}

warren_message *__wrap_mem_message_with_header(warren_message *message, const char *name,
                                               int64_t value) {
    return stop_counting(__real_mem_message_with_header(message, name, value));
}
/* NOLINTEND(bugprone-reserved-identifier) */
